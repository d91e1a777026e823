"""Each example, cut short, under both libraries and on a second device."""

import contextlib
import io
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import rushlight
from conformance.examples import FOLDER, NAMES, compare, figures

SHORT = {name: ["--epochs", "1"] if name == "digits" else ["--steps", "3"] for name in NAMES}

# An accelerator has a random stream of its own, so there these see other samples than they do on the CPU.
DRAW_ON_THE_DEVICE = {"digits", "vae", "policy_gradient"}

# One process runs them all, because starting it costs more than they do.
DRIVER = """
import contextlib, io, json, runpy, sys
outputs = []
for sys.argv in json.loads(sys.argv[1]):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        runpy.run_path(sys.argv[0], run_name="__main__")
    outputs.append(output.getvalue())
print(json.dumps(outputs))
"""


def command_line(name, device):
    return [str(FOLDER / f"{name}.py"), *SHORT[name], "--device", device]


def under_pytorch(name, monkeypatch):
    monkeypatch.setattr(sys, "argv", command_line(name, "cpu"))
    with contextlib.redirect_stdout(io.StringIO()) as output:
        runpy.run_path(sys.argv[0], run_name="__main__")
    return figures(output.getvalue())


@pytest.fixture(scope="module")
def under_rushlight(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    (folder / "driver.py").write_text(DRIVER)
    runs = [(name, device) for name in NAMES for device in ("cpu", "cuda:1")]
    environment = os.environ | {
        "PYTHONPATH": str(Path(rushlight.__file__).parent.parent),
        "RUSHLIGHT_SIMULATED_DEVICES": "2",
        "XDG_CACHE_HOME": str(folder),
    }
    command = [sys.executable, "-m", "rushlight", "driver.py", json.dumps([command_line(*run) for run in runs])]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return dict(zip(runs, map(figures, json.loads(result.stdout)), strict=True))


def test_examples_print_pytorchs_figures_on_either_device(under_rushlight, monkeypatch):
    for name in NAMES:
        expected, on_device = under_pytorch(name, monkeypatch), under_rushlight[name, "cuda:1"]
        assert compare(name, expected, under_rushlight[name, "cpu"])
        if name in DRAW_ON_THE_DEVICE:
            assert [label for label, _ in on_device] == [label for label, _ in expected]
            assert float(on_device[0][1]) == pytest.approx(float(expected[0][1]), rel=0.25)
        else:
            assert compare(name, expected, on_device)


@pytest.mark.parametrize(
    ("expected", "got", "verdict"),
    [
        ("loss: 2.0000", "loss: 2.0001", True),
        ("loss: 2.00", "loss: 2.01", False),
        ("loss: 2", "error: 2", False),
        ("loss: 2\nerror: 1", "loss: 2", False),
        ("loss: 2", "loss: 2\nerror: 1", False),
        ("loss: nan", "loss: nan", False),
        ("loss: inf", "loss: inf", False),
        ("", "", False),
    ],
)
def test_only_the_same_finite_figures_agree(expected, got, verdict):
    assert compare("example", figures(expected), figures(got)) is verdict
