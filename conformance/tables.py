"""The three tables as one. No name is in two of them."""

import torch

from conformance import modules, ops, optimizers, sweep
from rushlight._trace import settings

TABLES = {"Operators": ops, "Modules": modules, "Optimizers": optimizers}
TABLE_OF = {name: table for table in TABLES.values() for name in table.ENTRIES}


def run(name):
    """Return the outcome of all of an entry's samples. It sets this process up as a worker."""
    torch.set_num_threads(1)
    settings.tier = settings.Tier.INTERPRETED
    table = TABLE_OF[name]
    outcome = sweep.outcome_of(table.checks_of(table.ENTRIES[name], sweep.Options()))
    return outcome if outcome.samples else sweep.Outcome(failures=[("", "no sample ran")])
