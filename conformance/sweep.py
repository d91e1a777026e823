"""The command line and the tally that the sweeps share."""

import argparse
import collections
import fnmatch
import json
import traceback
import warnings
from pathlib import Path

from rushlight._trace import recording, settings


def failures_of(checks, verbose=False):
    """Run (label, function) pairs, and return how many there were and the messages of those that raised."""
    count, failures = 0, []
    with warnings.catch_warnings(action="ignore"):
        for label, check in checks:
            count += 1
            try:
                check()
            except Exception as error:
                message = str(error) if isinstance(error, AssertionError) else f"{type(error).__name__}: {error}"
                failures.append((label, " ".join(message.split())[:200]))
                if verbose and len(failures) == 1 and not isinstance(error, AssertionError):
                    traceback.print_exc(limit=-4)
                recording._thread.traces.clear()
                recording._thread.unchecked.clear()
    return count, failures


def main(description, entries, checks_of):
    """Check the entries named on the command line. `checks_of(entry, options)` yields (label, function) pairs."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help="entries to run, by name or glob; a name includes its variants")
    parser.add_argument("-v", "--verbose", action="store_true", help="show the failing samples")
    parser.add_argument("--dtype", action="append", help="only this dtype; may be repeated")
    parser.add_argument("--tier", choices=[tier.value for tier in settings.Tier], default="interpreted")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--part", default="0/1", help="I/N runs every Nth entry, starting from I")
    parser.add_argument("--json", type=Path, help="write each entry's outcome here")
    options = parser.parse_args()
    settings.tier = settings.Tier(options.tier)
    patterns = [pattern + suffix for pattern in options.names or ["*"] for suffix in ("", ".*")]
    start, step = map(int, options.part.split("/"))
    chosen = [name for name in entries if any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)]
    outcomes = {}
    for name in chosen[start::step]:
        count, failures = failures_of(checks_of(entries[name], options), options.verbose)
        outcomes[name] = {"samples": count, "failures": failures if count else [("", "no sample ran")]}
        if failures:
            groups = collections.defaultdict(list)
            for label, message in failures:
                groups[label.split()[0]].append(f"{label}: {message}" if options.verbose else message)
            print(f"{name}: {len(failures)} of {count} fail ({', '.join(f'{k} {len(v)}' for k, v in groups.items())})")
            shown = [line for lines in groups.values() for line in lines[: 3 if options.verbose else 1]]
            print(*[f"    {line}" for line in shown[: 9 if options.verbose else 2]], sep="\n", flush=True)
    print(f"{sum(not outcome['failures'] for outcome in outcomes.values())} of {len(outcomes)} entries agree")
    if options.json:
        options.json.write_text(json.dumps(outcomes))
