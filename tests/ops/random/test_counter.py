import os
import subprocess
import sys
from pathlib import Path

import rushlight


def test_draws_on_an_accelerator():
    settings = {"RUSHLIGHT_SIMULATED_DEVICES": "2", "PYTHONPATH": str(Path(rushlight.__file__).parent.parent)}
    settings["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # Each program runs once, so compiling is the cost.
    script = Path(__file__).with_name("on_accelerator.py")
    run = subprocess.run([sys.executable, script], env=os.environ | settings, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
