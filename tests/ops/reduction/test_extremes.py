import pickle
from math import nan

import pytest

import rushlight
from rushlight import return_types
from tests.harness import Case, assert_matches_pytorch, bools, exactly, floats, ints

TIES = exactly([[3, 1, 3], [0, 0, 2]])

CASES = {
    "whole-tensor-shares-ties": Case(
        lambda t, x: (t.max(x), t.min(x), x.amax(1), t.amin(x, (0, 1), True), t.aminmax(x, dim=0)), TIES
    ),
    "dim-gives-ties-to-the-first": Case(
        lambda t, x: (x.max(1), x.min(dim=-1, keepdim=True), x.max(axis=0).values), TIES
    ),
    "nan-wins": Case(lambda t, x: (x.max(), x.min(0), x.argmax(), x.argmin()), exactly([1, nan, 3, nan])),
    "nan-wins-among-many": Case(lambda t, x: (x.max(), t.amax(x), x.amin()), exactly([1.0] * 5000 + [nan], grad=False)),
    "two-tensors": Case(lambda t, x, y: (t.max(x, y), x.min(other=y)), floats(2, 3), floats(3)),
    "bool": Case(lambda t, b: (b.max(), b.min(), b.max(1), b.amin(0)), bools(3, 2)),
    "0-d": Case(lambda t, x: (x.max(0), x.amax(-1), x.argmax(0, True), x.min()), floats()),
    "arg": Case(lambda t, x: (t.argmax(x), t.argmin(x, 1), x.argmax(keepdim=True), x.argmax(0, True)), TIES),
    "out": Case(lambda t, x, v, i: (t.max(x, 1, out=(v, i)), v, i), ints(2, 3), ints(0), ints(0)),
    "out-of-another-dtype": Case(lambda t, x, v: t.amax(x, 0, out=v), ints(2), floats(grad=False), raises=RuntimeError),
    "number-first": Case(lambda t, x: t.max(2, x), floats(2), raises=TypeError),
    "max-of-nothing": Case(lambda t, x: x.max(), floats(0), raises=RuntimeError),
    "max-along-nothing": Case(lambda t, x: x.max(0), floats(0, 2), raises=IndexError),
    "argmax-of-bool": Case(lambda t, b: b.argmax(), bools(2), raises=RuntimeError),
    "whole-into-wider-out": Case(
        lambda t, x: (t.max(x, out=t.zeros(()).double()), t.min(x, out=t.zeros(()).double())), floats(3, grad=False)
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])


def test_results_are_the_classes_in_return_types():
    result = rushlight.tensor([1, 5, 2]).max(0)
    assert type(result) is return_types.max
    assert type(result) in return_types.all_return_types
    assert "max" in dir(return_types)
    assert not hasattr(return_types, "sum")
    assert pickle.loads(pickle.dumps(return_types.max((5, 1)))).indices == 1
