from math import nan

import pytest

import rushlight
from tests.harness import Case, assert_matches_pytorch, exactly, ints

CASES = {
    "unique": Case(
        lambda t, x: (t.unique(x), x.unique(return_inverse=True, return_counts=True)), ints(3, 4, low=0, high=5)
    ),
    "slices": Case(
        lambda t, x: (x.unique(dim=1, return_inverse=True), t.unique_consecutive(x, return_counts=True, dim=1)),
        ints(2, 9, low=0, high=2),
    ),
    "nan-is-distinct": Case(
        lambda t, x: (x.unique(return_counts=True), x.unique_consecutive(True)),
        exactly([nan, 1, 1, nan, nan, 0], grad=False),
    ),
    "empty-and-0-d": Case(
        lambda t, x: (x[:0].unique(True, True, True), x[:0].unique(dim=0), x[0, 0].unique(True, True)), ints(2, 3)
    ),
    "slices-of-nothing": Case(lambda t, x: x.unique(dim=1), ints(0, 3), raises=RuntimeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])


def test_gradient_goes_to_the_first_occurrence():
    x = rushlight.tensor([2.0, 1.0, 2.0], requires_grad=True)
    x.unique().backward(rushlight.tensor([10.0, 20.0]))
    assert x.grad.tolist() == [20, 10, 0]
