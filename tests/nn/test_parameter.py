import copy

import pytest

from tests.harness import Case, assert_matches_pytorch, floats


def shares_storage(t, x):
    parameter = t.nn.Parameter(x)
    x.detach().add_(1)
    return parameter, parameter.is_leaf, repr(parameter), type(parameter + 1) is t.Tensor, repr(t.nn.Parameter())


def copies(t, x):
    parameter = t.nn.Parameter(x, requires_grad=False)
    parameter.note = "kept"
    deep, again = copy.deepcopy([parameter, parameter])
    shallow = copy.copy(parameter)
    parameter.zero_()
    return deep, deep is again, type(deep).__name__, shallow, type(shallow).__name__, shallow.note


def marked_buffer(t):
    module = t.nn.Module()
    module.kept, module.dropped = t.nn.Buffer(t.ones(1)), t.nn.Buffer(t.ones(1), persistent=False)
    return (
        list(module.state_dict()),
        list(module._buffers),
        [isinstance(x, t.nn.Buffer) for x in (module.kept, t.ones(1))],
    )


def materialized(t):
    module = t.nn.Module()
    module.weight, module.count = t.nn.UninitializedParameter(), t.nn.UninitializedBuffer()
    module = module.double()
    lazy = [(repr(x), t.nn.parameter.is_lazy(x)) for x in (module.weight, module.count)]
    module.weight.materialize((2,))
    module.count.materialize((1,), dtype=t.int64)
    t.nn.init.ones_(module.weight).square().sum().backward()
    return lazy, module.weight.grad, module.count.zero_(), type(module.weight).__name__, type(module.count).__name__


CASES = {
    "shares-storage": Case(shares_storage, floats(2, grad=False)),
    "copies": Case(copies, floats(2, grad=False)),
    "marked-buffer": Case(marked_buffer),
    "materialized": Case(materialized),
    "integer": Case(lambda t: t.nn.Parameter(t.tensor([1])), raises=RuntimeError),
    "uninitialized-op": Case(lambda t: t.nn.UninitializedParameter() + 1, raises=ValueError),
    "uninitialized-shape": Case(lambda t: t.nn.UninitializedParameter().shape, raises=RuntimeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
