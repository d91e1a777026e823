import pytest

from tests.harness import Case, assert_matches_pytorch, exactly, floats, ints
from tests.ops.pointwise.cases import EDGES, each, every_pair


def divisions(t, x, y):
    return x / y, x // y, x % y, t.div(x, y, rounding_mode="trunc"), t.div(x, y, rounding_mode="floor"), x.fmod(y)


CASES = {
    "half-quotient-rounds-first": Case(
        lambda t, x: x.div(x * 0 + 0.1, rounding_mode="trunc") == 10, exactly([1, 1], "bfloat16")
    ),
    "gradients": each("div true_divide remainder fmod", floats(2, 3, low=-9, high=9), floats(3, low=0.5), order=2),
    "complex": Case(
        lambda t, x, y: (x / y, y.reciprocal()), floats(3, dtype="complex64"), floats(3, dtype="complex64")
    ),
    "edges": Case(divisions, *every_pair(EDGES, grad=False)),
    "integers": Case(divisions, *every_pair([-7, -2, -1, 1, 3, 6], "int16")),
    "unsigned": Case(divisions, *every_pair([1, 7, 200], "uint8")),
    "reflected": Case(lambda t, x: (7 / x, 7 // x, 7.5 % x, x.reciprocal()), ints(4, low=1)),
    "quotient-rounds-up-to-whole": Case(lambda t, x: x // 0.1, exactly([1.0, 0.3], "float64", grad=False)),
    "no-reciprocal": Case(lambda t, n: (n * 41) / 41 == n, exactly(range(1000), grad=False)),
    "no-regrouping": Case(lambda t, x: x / 1e25 / 1e25 > 0, exactly([1e30])),
    "rounded-gradient": Case(lambda t, x, y: x.div(y, rounding_mode="floor"), floats(3), floats(3)),
    "by-number-zero": Case(lambda t, x: x // 0, ints(2), raises=RuntimeError),
    "by-tensor-zero": Case(lambda t, x: x % (x - x), ints(2), raises=RuntimeError),
    "by-computed-zero": Case(lambda t, x: (5 // (x * 0).long()).tolist(), floats(2, grad=False), raises=RuntimeError),
    "by-wrapped-zero": Case(lambda t, x: x // 256, ints(2, dtype="uint8", low=0), raises=RuntimeError),
    "nothing-by-zero": Case(lambda t, x: x // 0, ints(0)),
    "unknown-mode": Case(lambda t, x: x.div(2, rounding_mode="up"), floats(2), raises=RuntimeError),
    "in-place-on-ints": Case(lambda t, x: x.div_(2), ints(2), raises=RuntimeError),
    "divisors": each("gcd lcm", *every_pair([-12, 0, 5, 18], "int32")),
    "gcd-of-floats": Case(lambda t, x: x.gcd(x), floats(2), raises=RuntimeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
