"""The command line and the tally that the sweeps share."""

import argparse
import collections
import fnmatch
import random
import traceback
import warnings
from dataclasses import dataclass, field

from rushlight._trace import recording, settings
from rushlight._trace.checks import reported

ROUNDING = "rounding"
"""What a check returns if it agrees with PyTorch's float64 result, but not with the one in the sample's own dtype."""


@dataclass
class Options:
    """Which samples to run and where. `most` limits how many of each kind are drawn."""

    dtype: list[str] | None = None
    device: str = "cpu"
    most: int | None = None


@dataclass
class Outcome:
    """How an entry fared. Each failure is a sample's label and a message."""

    samples: int = 0
    rounding: int = 0
    failures: list[tuple[str, str]] = field(default_factory=list)


def drawn(samples, most, seed):
    """Return all the samples, or at most `most` of them, in an order that `seed` fixes."""
    samples = list(samples)
    return random.Random(seed).sample(samples, min(most or len(samples), len(samples)))


def outcome_of(checks, verbose=False):
    """Run (label, function) pairs and tally them."""
    outcome = Outcome()
    with warnings.catch_warnings(action="ignore"):
        for label, check in checks:
            outcome.samples += 1
            try:
                outcome.rounding += check() == ROUNDING
            except Exception as error:
                message = str(error) if isinstance(error, AssertionError) else f"{type(error).__name__}: {error}"
                outcome.failures.append((label, " ".join(message.split())[:200]))
                if verbose and len(outcome.failures) == 1 and not isinstance(error, AssertionError):
                    traceback.print_exc(limit=-4)
                recording._thread.traces.clear()
                reported.flags.clear()
    return outcome


def matching(entries, names):
    """Return the entries that these names or globs select, with their variants, or all of them if there is none."""
    patterns = [pattern + suffix for pattern in names or ["*"] for suffix in ("", ".*")]
    return [name for name in entries if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)]


def show(name, outcome, verbose=False):
    """Print an entry's first failures of each kind, if it has any."""
    groups = collections.defaultdict(list)
    for label, message in outcome.failures:
        groups[label.partition(" ")[0]].append(f"{label}: {message}")
    if groups:
        counts = ", ".join(f"{kind} {len(lines)}" for kind, lines in groups.items())
        shown = [line for lines in groups.values() for line in lines[: 3 if verbose else 1]][: 9 if verbose else 2]
        print(f"{name}: {len(outcome.failures)} of {outcome.samples} fail ({counts})", *shown, sep="\n    ", flush=True)


def main(description, entries, checks_of):
    """Check the entries named on the command line. `checks_of(entry, options)` yields (label, function) pairs."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help="entries to run, by name or glob; a name includes its variants")
    parser.add_argument("-v", "--verbose", action="store_true", help="show more of the failing samples")
    parser.add_argument("--dtype", action="append", help="only this dtype; may be repeated")
    parser.add_argument("--most", type=int, help="at most this many samples of each kind, drawn with a fixed seed")
    parser.add_argument("--tier", choices=[tier.value for tier in settings.Tier], default="interpreted")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--part", default="0/1", help="I/N runs every Nth entry, starting from I")
    given = parser.parse_args()
    settings.tier = settings.Tier(given.tier)
    options = Options(given.dtype, given.device, given.most)
    start, step = map(int, given.part.split("/"))
    chosen, agreeing = matching(entries, given.names)[start::step], 0
    for name in chosen:
        outcome = outcome_of(checks_of(entries[name], options), given.verbose)
        show(name, outcome, given.verbose)
        agreeing += not outcome.failures
    print(f"{agreeing} of {len(chosen)} entries agree")
    return agreeing < len(chosen)
