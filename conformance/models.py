"""Runs other people's libraries and pretrained models under rushlight and under PyTorch, and compares the results.

Run it with the oracle's Python. The libraries live in another environment, which has rushlight and no PyTorch; the
oracle borrows them from there. The models are downloaded from Hugging Face.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from conformance.pretrained import tasks

TOLERANCE = 1e-4
"""Of a result's largest value. Integers must be equal."""

_LOCATE_LIBRARIES = """
import importlib.util, sysconfig
assert importlib.util.find_spec("torch") is None, "this environment must not have PyTorch"
print(sysconfig.get_path("purelib"))
"""

# torchvision imports only if these two of its compiled operators are declared, and they are not built for the oracle.
_RUN_ORACLE = """
import sys, torch
from conformance.pretrained import tasks
for name in ("nms", "qnms"):
    torch.library.define(f"torchvision::{name}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
tasks.main(*sys.argv[1:])
"""


def difference(got, want):
    """Return the largest error as a share of the largest value, or infinity if the two cannot be alike."""
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return np.inf
    if want.dtype.kind != "f":
        return 0.0 if np.array_equal(got, want) else np.inf
    return np.abs(got - want).max() / np.abs(want).max()


def compare(name, ours, theirs):
    """Print a line for each result of a task, and tell whether all of them agree."""
    files = [Path(folder, f"{name}.npz") for folder in (ours, theirs)]
    if not all(file.exists() for file in files):
        print(f"FAIL  {name} raised under {'PyTorch' if files[0].exists() else 'rushlight'}")
        return False
    got, want = map(np.load, files)
    errors = {key: difference(got[key], want[key]) if key in got else np.inf for key in want}
    for key, error in errors.items():
        print(f"{'ok  ' if error <= TOLERANCE else 'FAIL'}  {error:7.1e}  {name}: {key}")
    return all(error <= TOLERANCE for error in errors.values())


def main():
    known = [task.__name__ for task in tasks.TASKS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the interpreter of the environment that has the libraries")
    parser.add_argument("names", nargs="*", help=f"which to run, of: {', '.join(known)}")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no task called {', '.join(sorted(unknown))}")
    libraries = subprocess.check_output([options.python, "-c", _LOCATE_LIBRARIES], text=True).strip()
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        subprocess.run([options.python, "-m", "rushlight", tasks.__file__, ours, *options.names], check=True)
        borrowing = os.environ | {"PYTHONPATH": libraries}
        subprocess.run([sys.executable, "-c", _RUN_ORACLE, theirs, *options.names], env=borrowing, check=True)
        agreed = [compare(name, ours, theirs) for name in options.names or known]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
