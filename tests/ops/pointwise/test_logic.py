from math import nan

import pytest

from tests.harness import Case, assert_matches_pytorch, bools, floats, ints
from tests.ops.pointwise.cases import each, every_pair

CASES = {
    "two-numbers": Case(lambda t: t.bitwise_and(1, 3), raises=TypeError),
    "logical": each("logical_and logical_or logical_xor", *every_pair([0.0, -0.5, nan])),
    "not": Case(
        lambda t, x, b: (x.logical_not(), ~x, ~b, t.bitwise_not(b)), ints(5, low=0, high=3, dtype="uint8"), bools(4)
    ),
    "bitwise": each("bitwise_and bitwise_or bitwise_xor", ints(4, dtype="int8"), bools(4)),
    "shifts": each("bitwise_left_shift bitwise_right_shift", *every_pair([-128, -1, 0, 3, 7, 8, 100], "int8")),
    "operators": Case(
        lambda t, x: (x & 3, 3 & x, x | 4, 4 | x, x ^ 5, 5 ^ x, x << 1, 1 << x, x >> 1, 99 >> x), ints(4, low=0)
    ),
    "invert-floats": Case(lambda t, x: ~x, floats(2), raises=TypeError),
    "and-of-floats": Case(lambda t, x: x & x, floats(2), raises=RuntimeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
