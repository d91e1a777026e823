"""Runs the operator, module and optimizer tables, and writes the coverage page."""

import argparse
import dataclasses
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from conformance import page, sweep, tables

ROOT = Path(__file__).parent.parent
OUTCOMES = ROOT / "build" / "conformance.json"
PAGE = ROOT / "docs" / "coverage.md"


def _load():
    saved = json.loads(OUTCOMES.read_text()) if OUTCOMES.exists() else {}
    return {name: sweep.Outcome(**fields) for name, fields in saved.items()}


def _save(outcomes):
    OUTCOMES.parent.mkdir(exist_ok=True)
    OUTCOMES.write_text(json.dumps({name: dataclasses.asdict(outcome) for name, outcome in outcomes.items()}))


def main():
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    parser.add_argument("names", nargs="*", help="rerun only these entries, and keep the last outcome of the others")
    parser.add_argument("--resume", action="store_true", help="also run the entries that failed or have not run")
    parser.add_argument("--workers", type=int, default=2)
    given = parser.parse_args()
    outcomes = _load() if given.names or given.resume else {}
    chosen = sweep.matching(tables.TABLE_OF, given.names) if given.names or not given.resume else []
    if given.resume:
        chosen += [name for name in tables.TABLE_OF if name not in outcomes or outcomes[name].failures]
    chosen = list(dict.fromkeys(chosen))
    with ProcessPoolExecutor(given.workers, multiprocessing.get_context("spawn")) as pool:
        for name, outcome in zip(chosen, pool.map(tables.run, chosen), strict=True):
            sweep.show(name, outcome)
            outcomes[name] = outcome
            _save(outcomes)
    if waiting := tables.TABLE_OF.keys() - outcomes.keys():
        parser.exit(1, f"{len(waiting)} entries have not run, so the page was not written; --resume runs them\n")
    PAGE.write_text(page.render(outcomes))
    print(*page.totals(outcomes), f"Wrote {PAGE.relative_to(ROOT)}", sep="\n")


if __name__ == "__main__":
    main()
