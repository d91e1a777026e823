"""Runs each example under PyTorch and under rushlight, and prints their figures side by side.

python -m conformance.examples [NAME ...]
"""

from __future__ import annotations

import argparse
import math
import subprocess
import sys
from itertools import zip_longest
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "examples"
NAMES = ("digits", "lstm_language_model", "vae", "policy_gradient", "physics_informed")

# The libraries round differently, and hundreds of training steps carry each difference forward.
TOLERANCE = 1e-3

Figure = tuple[str, str]


def figures(output: str) -> list[Figure]:
    """Return the label and the number of each line, which an example prints as `label: number`."""
    return [(label, number) for label, _, number in (line.rpartition(": ") for line in output.splitlines())]


def agree(expected: Figure, got: Figure) -> bool:
    """Return whether both figures have one label and are finite and close."""
    if expected[0] != got[0]:
        return False
    reference = float(expected[1])
    return math.isfinite(reference) and math.isclose(reference, float(got[1]), rel_tol=TOLERANCE)


def compare(name: str, expected: list[Figure], got: list[Figure]) -> bool:
    """Print the table of one example, and return whether it has figures and they all agree."""
    pairs = list(zip_longest(expected, got, fillvalue=("", "missing")))
    print(f"{name + '.py':<34}{'PyTorch':>12}{'rushlight':>12}")
    for left, right in pairs:
        print(f"  {left[0] or right[0]:<32}{left[1]:>12}{right[1]:>12}{'' if agree(left, right) else '  differs'}")
    return bool(pairs) and all(agree(*pair) for pair in pairs)


def run(name: str, *launcher: str) -> list[Figure]:
    command = [sys.executable, *launcher, str(FOLDER / f"{name}.py")]
    return figures(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; all by default")
    names = parser.parse_args().names or NAMES
    if unknown := [name for name in names if name not in NAMES]:
        parser.error(f"no example is named {unknown[0]}; choose from {', '.join(NAMES)}")
    failed = [name for name in names if not compare(name, run(name), run(name, "-m", "rushlight"))]
    print(f"Figures differ in {', '.join(failed)}." if failed else f"All figures agree to within {TOLERANCE:.1%}.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
