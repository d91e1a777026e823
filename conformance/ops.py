"""Checks rushlight against the oracle's operator table: all float32 and int64 samples, and a few of other dtypes."""

import functools
import pkgutil
import types
from concurrent.futures import Future

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo

import rushlight
from conformance import sweep
from conformance.bridge import (
    allowing_rounding,
    carry,
    compare,
    compare_gradients,
    counterpart,
    expect_error,
    name_of,
    tensors_in,
)
from conformance.canonical import CANONICAL
from conformance.ties import TIES

EVERY_SAMPLE = (torch.float32, torch.int64)
FEW = 2


def full_name(op):
    return ".".join(filter(None, (op.name, op.variant_test_name)))


def _is_public(name):
    try:
        pkgutil.resolve_name(f"torch.{name}")
    except (AttributeError, ImportError, ValueError):
        return hasattr(torch.Tensor, name) or hasattr(torch.Tensor, f"{name}_")
    return name.startswith("__") or not any(part.startswith("_") or part == "ops" for part in name.split("."))


def reason_left_out(op):
    """Return why an entry does not count, or `None` if it does."""
    if op.name.startswith("masked."):
        return "masked"
    if "sparse" in op.name:
        return "sparse"
    if op.name.startswith("jiterator") or "triton" in op.variant_test_name or not op.supported_dtypes("cpu"):
        return "CUDA-only"
    return None if _is_public(op.name) else "private"


ENTRIES = {full_name(op): op for op in op_db if reason_left_out(op) is None}


def has_defined_values(op):
    return not op.has_nondeterministic_output and not op.name.startswith("resize_")  # New memory holds anything.


def ours(op):
    """Return rushlight's function for an entry."""
    if isinstance(op.op, types.FunctionType) and op.op.__module__.startswith("torch.testing"):
        return counterpart(op.op)
    is_method = op.name.startswith("__") or op.op is getattr(torch.Tensor, op.name, None)
    return pkgutil.resolve_name(f"rushlight.{'Tensor.' * is_method}{op.name}")


def _compare_with(oracle, op, sample, dtype, device):
    theirs = ((sample.input, *sample.args), sample.kwargs)
    mine = carry(theirs, device=device)
    if "device" in sample.kwargs:
        mine[1]["device"] = device

    def call():
        rushlight.manual_seed(0)
        return ours(op)(*mine[0], **mine[1])

    torch.manual_seed(0)
    try:
        want = oracle(*theirs[0], **theirs[1])
    except Exception as error:
        return expect_error(call, type(error), error)
    got = call()
    canonical = CANONICAL.get(full_name(op)) or CANONICAL.get(op.name)
    if canonical:
        compare(got, want, values=False)
        got, want = canonical(rushlight, got, *mine[0]), canonical(torch, want, *theirs[0])
    elif canonical := TIES.get(op.name):
        compare(got, want, values=False)
        got, want = canonical(rushlight, got, *mine[0], **mine[1]), canonical(torch, want, *theirs[0], **theirs[1])
    options = {"elementwise": isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo), "dtype": dtype}
    defined = has_defined_values(op)
    compare(got, want, values=defined, **options)
    compare(tensors_in(mine), tensors_in(theirs), "inputs afterwards", defined, **options)
    leaves = [pair for pair in zip(tensors_in(mine), tensors_in(theirs), strict=True) if pair[1].requires_grad]
    if not canonical:
        got, want = counterpart(sample.output_process_fn_grad)(got), sample.output_process_fn_grad(want)
    compare_gradients(got, want, [pair[0] for pair in leaves], [pair[1] for pair in leaves], **options)


def _check_sample(op, sample, dtype, device):
    return allowing_rounding(lambda adapt: _compare_with(adapt(op.op), op, sample, dtype, device))


def _check_error(op, sample, mine):
    try:
        op.op(sample.input, *sample.args, **sample.kwargs)
    except Exception as error:
        fn, (arguments, keywords) = ours(op), mine.result()
        expect_error(lambda: fn(*arguments, **keywords), type(error), error)


def _carried(sample):
    """Carry an error sample now, since a call that fails can leave a later sample's tensors broken."""
    future = Future()
    try:
        future.set_result(carry(((sample.input, *sample.args), sample.kwargs)))
    except Exception as error:
        future.set_exception(error)
    return future


def _label(kind, sample):
    def brief(thing):
        if isinstance(thing, torch.Tensor):
            return f"{name_of(thing.dtype)}{list(thing.shape)}"
        return f"[{', '.join(map(brief, thing))}]" if isinstance(thing, (list, tuple)) else f"{thing!r:.30}"

    parts = [*map(brief, (sample.input, *sample.args)), *[f"{key}={brief(v)}" for key, v in sample.kwargs.items()]]
    return f"{kind} ({', '.join(parts):.200})"


def checks_of(op, options):
    """Yield a labelled check for each chosen sample of an entry."""
    for dtype in sorted(op.supported_dtypes("cpu"), key=lambda dtype: (dtype not in EVERY_SAMPLE, str(dtype))):
        if (options.dtype and name_of(dtype) not in options.dtype) or dtype is torch.complex32:
            continue
        differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
        torch.manual_seed(0)
        samples = op.sample_inputs("cpu", dtype, requires_grad=differentiable)
        most = options.most or (None if dtype in EVERY_SAMPLE else FEW)
        for sample in sweep.drawn(samples, most, full_name(op) + str(dtype)):
            yield _label(name_of(dtype), sample), functools.partial(_check_sample, op, sample, dtype, options.device)
    if op.error_inputs_func is not None and (not options.dtype or "error" in options.dtype):
        samples = [(case.sample_input, _carried(case.sample_input)) for case in op.error_inputs("cpu")]
        for sample, mine in samples:
            yield _label("error", sample), functools.partial(_check_error, op, sample, mine)


if __name__ == "__main__":
    torch.set_num_threads(1)
    sweep.main(__doc__, ENTRIES, checks_of)
