"""Checks rushlight against the oracle's module table: every float32 sample, in training and in evaluation mode."""

import functools

import torch
from torch.testing._internal.common_modules import module_db

import rushlight
from conformance import sweep
from conformance.bridge import Mismatch, allowing_rounding, carry, compare, compare_gradients, expect_error, tensors_in

ENTRIES = {info.module_cls.__name__: info for info in module_db}


def _build(t, cls, arguments, keywords, training):
    t.manual_seed(0)
    return cls(*arguments, **keywords).to(t.float32).train(training)


def _compare_with(info, sample, training, adapt):
    made = (sample.constructor_input.args, sample.constructor_input.kwargs)
    given = (sample.forward_input.args, sample.forward_input.kwargs)
    my_given = carry(given)
    mine = _build(rushlight, getattr(rushlight.nn, info.module_cls.__name__), *carry(made), training)
    theirs = _build(torch, info.module_cls, *made, training)
    oracle = theirs if theirs.state_dict() else adapt(theirs)  # Only arguments can be widened.
    got, want = mine(*my_given[0], **my_given[1]), oracle(*given[0], **given[1])
    if " at 0x" not in repr(theirs) and repr(mine) != repr(theirs):
        raise Mismatch(f"repr: expected {theirs!r:.90}, got {mine!r:.90}")
    compare(list(mine.state_dict()), list(theirs.state_dict()), "state_dict keys")
    compare(list(mine.state_dict().values()), list(theirs.state_dict().values()), "state_dict")
    compare(got, want)
    pairs = zip([*tensors_in(my_given), *mine.parameters()], [*tensors_in(given), *theirs.parameters()], strict=True)
    leaves = [pair for pair in pairs if pair[1].requires_grad]
    compare_gradients(got, want, [pair[0] for pair in leaves], [pair[1] for pair in leaves])


def _check_sample(info, sample, training):
    return allowing_rounding(functools.partial(_compare_with, info, sample, training))


def _check_error(info, case):
    made, given = case.module_error_input.constructor_input, case.module_error_input.forward_input

    def call():
        module = getattr(rushlight.nn, info.module_cls.__name__)(*carry(made.args), **carry(made.kwargs))
        return given and module(*carry(given.args), **carry(given.kwargs))

    expect_error(call, case.error_type, case.error_regex)


def checks_of(info, options):
    """Yield a labelled check for each sample of an entry."""
    for training in (True, False):
        torch.manual_seed(0)
        samples = enumerate(info.module_inputs_func(info, "cpu", torch.float32, True, training))
        for index, sample in sweep.drawn(samples, options.most, f"{info.name}{training}"):
            label = f"{'train' if training else 'eval'} {index} {sample.desc} {sample.constructor_input.kwargs!r:.90}"
            yield label, functools.partial(_check_sample, info, sample, training)
    if info.module_error_inputs_func is not None:
        for index, case in enumerate(info.module_error_inputs_func(info, "cpu", torch.float32, False, True)):
            yield f"error {index}", functools.partial(_check_error, info, case)


if __name__ == "__main__":
    torch.set_num_threads(1)
    sweep.main(__doc__, ENTRIES, checks_of)
