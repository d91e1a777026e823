import pytest

from tests.harness import Case, assert_matches_pytorch, exactly, floats
from tests.ops.pointwise.cases import EDGES, each, every_pair

ANALYTIC = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sinc"

CASES = {
    "unary": each("tanh acosh sinc deg2rad rad2deg", floats(3, low=1.1), order=2),
    "unary-edges": each(ANALYTIC, exactly(EDGES)),
    "unary-complex": each("sin tanh acosh", floats(6, dtype="complex64")),
    "unary-half": each("sin tanh", floats(4, dtype="bfloat16")),
    "binary": each("atan2 hypot", floats(2, 1), floats(3), order=2),
    "binary-edges": each("atan2 hypot", *every_pair(EDGES, grad=False)),
    "atan2-at-the-origin": Case(lambda t, y, x: y.atan2(x), exactly([0.0]), exactly([0.0])),
    "hypot-does-not-overflow": Case(lambda t, x: x.hypot(x), exactly([1e30])),
    "degrees-of-complex": Case(lambda t, x: x.rad2deg(), floats(2, dtype="complex64"), raises=RuntimeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
