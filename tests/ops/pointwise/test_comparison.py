from math import inf, nan

import pytest

from tests.harness import Case, assert_matches_pytorch, exactly, floats, ints
from tests.ops.pointwise.cases import EDGES, each, every_pair

CASES = {
    "number-first": Case(lambda t, x: t.lt(1, x), ints(2), raises=TypeError),
    "edges": each("eq ne lt le gt ge isclose", *every_pair(EDGES)),
    "operators": Case(
        lambda t, x: (x == 1, x != 1, x < 0.5, x <= 1, x > 1, x >= 1.5, x == "text"), ints(9, low=0, high=3)
    ),
    "number-takes-the-tensor's-dtype": Case(lambda t, x: (x == 0.1, x.half() == 0.1), exactly([0.1])),
    "complex-has-no-order": Case(lambda t, x: x < x, floats(2, dtype="complex64"), raises=RuntimeError),
    "special-values": each("isnan isinf isfinite isposinf isneginf isreal", exactly(EDGES)),
    "special-ints": each("isnan isinf isfinite isposinf isneginf isreal", ints(2)),
    "special-complex": each(
        "isnan isinf isfinite isreal", exactly([1, 1j, complex(0, inf), complex(nan, 0)], "complex64")
    ),
    "equal": Case(lambda t, x: (x.equal(x), x.equal(x[None]), x.equal(x + 1), x.equal(x.float())), ints(3)),
    "equal-nan": Case(lambda t, x: (x.equal(x), x.allclose(x), x.allclose(x, equal_nan=True)), exactly([1, nan])),
    "isclose-is-asymmetric": Case(
        lambda t, x, y: (x.isclose(y, 0.5, 0), y.isclose(x, 0.5, 0)), exactly([1], "uint8"), exactly([2], "uint8")
    ),
    "isclose-exact": Case(lambda t, x: x.isclose(x + 1, 0, 0), exactly([2**53], "int64")),
    "isclose-dtypes": Case(lambda t, x: x.isclose(x.double()), floats(2), raises=RuntimeError),
    "isclose-negative-tolerance": Case(lambda t, x: x.allclose(x, atol=-1), floats(2), raises=RuntimeError),
    "isclose-nan-tolerance": Case(lambda t, x: x.isclose(x, float("nan")), floats(2), raises=RuntimeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
