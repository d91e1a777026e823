from math import nan

import pytest

from tests.harness import Case, assert_matches_pytorch, bools, exactly, floats, ints
from tests.ops.pointwise.cases import EDGES, each, every_pair

UNARY = "square sqrt rsqrt exp exp2 expm1 log log1p log2 log10 sigmoid"

CASES = {
    "unary": each(f"{UNARY} logit", floats(3, low=0.1, high=0.9, dtype="float64"), order=2),
    "unary-edges": each(f"{UNARY} logit", exactly(EDGES)),
    "unary-complex": each("rsqrt exp2 log2 sigmoid", floats(4, dtype="complex64")),
    "unary-ints": each("square sqrt exp2 log2 sigmoid", ints(3, low=1)),
    "no-cancelling": Case(
        lambda t, x: (x.exp().log(), x.exp() * (20 - x).exp(), (x * 1e28).square().sqrt()), exactly([100.0], grad=False)
    ),
    "exact-powers": Case(
        lambda t, n: (n.exp2() == 2**n, (2**n).log2() == n, (10**n).log10() == n), exactly(range(23), "float64")
    ),
    "number-exponents": Case(
        lambda t, x: [x**e for e in (0, 1, 2, 3.0, -1, -2, 0.5, -0.5, 1.7)], floats(3, low=0.1), order=2
    ),
    "pow-edges": Case(lambda t, x, y: x**y, *every_pair([-2.0, -1.0, 0.0, 0.5, 1.0, 2.0])),
    "pow-dtypes": Case(lambda t, x, b: (x**2, x**2.0, x**0.5, b**2, b**True, 2.5**x, 3**x), ints(4, low=0), bools(4)),
    "pow-of-ints": Case(lambda t, x, y: x**y, *every_pair([-3, -2, -1, 0, 1, 2, 5, 64, 101], "int64")),
    "pow-complex": each("pow float_power logaddexp", floats(3, dtype="complex64"), floats(3, dtype="complex64")),
    "pow-negative-int": Case(lambda t, x: x**-1, ints(2), raises=RuntimeError),
    "float-power-in-single": Case(lambda t, x: x.float_power_(2), floats(2), raises=RuntimeError),
    "binary": each("pow logaddexp xlogy", floats(2, 1, low=0.1), floats(3, low=0.1), order=2),
    "binary-edges": each("logaddexp logaddexp2 xlogy", *every_pair(EDGES)),
    "logit-eps": Case(lambda t, x: x.logit(0.1), exactly([-1, 0, 0.05, 0.3, 0.95, 2, nan])),
    "exponent-overflows": Case(lambda t, x: x**300, ints(3, dtype="int8"), raises=RuntimeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
