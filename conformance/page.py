"""Writes the outcomes of a run as the coverage page."""

import collections
import textwrap

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_optimizers import optim_db

from conformance import ops, optimizers
from conformance.bridge import TOLERANCES
from conformance.canonical import CANONICAL
from conformance.gaps import GAPS
from conformance.tables import TABLES
from conformance.ties import TIES

PAGE = """\
# Coverage

`make conformance` writes this page. It runs rushlight and PyTorch {version} on the sample inputs of PyTorch's own
tables of operators, modules and optimizers, on CPU, and compares what comes back. An entry agrees only if every one of
its samples does. A missing name or a crash is a failure, and nothing is skipped but what the last section lists.

| Table | Entries | Agree | Share | Of those, by the float64 rule | Samples |
|---|--:|--:|--:|--:|--:|
{totals}

## What is missing or differs

{failures}

## Method

- **Operators** run every float32 and int64 sample, and {few} seeded samples in each other dtype that the entry
  supports. Shape, dtype, values, first gradients and the inputs afterwards must agree. Where the table or PyTorch gives
  an error, rushlight must raise the same built-in exception type.
- **Modules** run every float32 sample in training and in evaluation mode, from the same seed. Their `repr`, initial
  `state_dict`, results, gradients and errors must agree.
- **Optimizers** take {steps} steps (LBFGS, one) with every float32 sample. Parameters, `state_dict` and errors
  must agree.
- The run uses the interpreter. `python -m conformance.ops --tier fused NAME` runs an operator compiled, and
  `python -m conformance NAME` reruns an entry and updates this page.

Integers and booleans must be equal. For operators that are not elementwise, the absolute tolerance is multiplied by the
result's root mean square where that is above one.

| dtype | Relative | Absolute |
|---|--:|--:|
{tolerances}

Some results have more than one right answer, and are compared in a form that has only one.

- Factors and logarithms that are unique only up to sign, order or whole turns are normalised: {canonical}.
- The index among equal values is unspecified, so any index that points at the right value agrees: {ties}.
- Only shape and dtype are compared where the table marks the values as undefined, or they are new memory: {undefined}.

### The float64 rule

PyTorch often rounds after each step where rushlight rounds once. So a sample that is outside the tolerance still agrees
if it is within that same tolerance of PyTorch's own result, computed in float64 from the same inputs. These entries
need the rule, for this many samples:

{rounding}

## What is left out

complex32 samples are not run, because XLA has no such type. These entries are not counted:

{left_out}
"""


def _names(names):
    return ", ".join(f"`{name}`" for name in sorted(names))


def _wrapped(text, indent=""):
    return textwrap.fill(text, 120, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def totals(outcomes):
    """Yield a row of the table of totals for each table."""
    for title, table in TABLES.items():
        found = [outcomes[name] for name in table.ENTRIES]
        agreeing = [outcome for outcome in found if not outcome.failures]
        rounded, samples = sum(bool(outcome.rounding) for outcome in agreeing), sum(one.samples for one in found)
        share = len(agreeing) / len(found)
        yield f"| {title} | {len(found)} | {len(agreeing)} | {share:.1%} | {rounded} | {samples:,} |"


def _failure(name, outcome):
    summary = f"- **`{name}`**: {len(outcome.failures)} of {outcome.samples} samples. {GAPS.get(name, '')}"
    first = ": ".join(outcome.failures[0]).replace("`", "'")
    return f"{_wrapped(summary, '  ')}\n  First failure: `{first}`"


def _left_out():
    groups = collections.defaultdict(list)
    for op in op_db:
        groups[ops.reason_left_out(op)].append(ops.full_name(op))
    groups["sparse"] += [info.optim_cls.__name__ for info in optim_db if info.only_supports_sparse_grads]
    return [f"- **{reason}** ({len(names)}): {_names(names)}" for reason, names in groups.items() if reason]


def render(outcomes):
    """Return the page, given an outcome for every entry."""
    entries = sorted((name, outcomes[name]) for table in TABLES.values() for name in table.ENTRIES)
    rounding = [f"`{name}` ({one.rounding})" for name, one in entries if one.rounding and not one.failures]
    text = PAGE.format(
        version=torch.__version__.partition("+")[0],
        totals="\n".join(totals(outcomes)),
        failures="\n".join(_failure(name, one) for name, one in entries if one.failures) or "Nothing.",
        few=ops.FEW,
        steps=optimizers.STEPS,
        tolerances="\n".join(f"| {name} | {bounds[0]:g} | {bounds[1]:g} |" for name, bounds in TOLERANCES.items()),
        canonical=_names(CANONICAL),
        ties=_names(TIES),
        undefined=_names(name for name, op in ops.ENTRIES.items() if not ops.has_defined_values(op)),
        rounding=_wrapped(", ".join(rounding) or "None") + ".",
        left_out="\n".join(_left_out()),
    )
    return "\n".join(_wrapped(line, "  ") if line.startswith("- ") else line for line in text.split("\n"))
