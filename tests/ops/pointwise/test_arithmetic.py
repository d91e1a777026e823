from math import inf, nan

import numpy as np
import pytest

from tests.harness import Case, assert_matches_pytorch, bools, exactly, floats, ints
from tests.ops.pointwise.cases import each

CASES = {
    "broadcast": each("add sub rsub mul", floats(2, 1), floats(3), order=2),
    "complex": each("add sub mul", floats(3, dtype="complex64"), floats(3)),
    "operators": Case(
        lambda t, x: (1 + x, 2 - x, 3 * x, -x, +x, x + np.float64(2), x * np.ones(3)), floats(3, grad=False)
    ),
    "promotion": Case(lambda t, x: (x * 0.5, x + 1, x + t.tensor(1.0, dtype=t.float64), x * 1j), ints(3, dtype="int8")),
    "booleans": Case(lambda t, x, y: (x + y, x * y, x + 1, x.add(y, alpha=2)), bools(6), bools(6)),
    "half-rounds-once": Case(lambda t, x: x * 1e5, exactly([1e-3], "float16", grad=False)),
    "nan-survives-a-mask": Case(lambda t, x, mask: x * mask, exactly([nan, inf]), exactly([0, 0], "bool")),
    "no-regrouping": Case(lambda t, x: (x + 1e8) - 1e8, exactly([1.0])),
    "alpha": Case(lambda t, x, y: (x.add(y, alpha=-2.5), x.sub(y, alpha=3), t.rsub(x, 1, 2)), floats(3), floats(3)),
    "alpha-float-for-ints": Case(lambda t, x: x.add(x, alpha=1.0), ints(2), raises=RuntimeError),
    "alpha-bool-for-floats": Case(lambda t, x: x.add(x, alpha=True), floats(2), raises=RuntimeError),
    "sub-of-mask": Case(lambda t, x: 1 - x, bools(2), raises=RuntimeError),
    "neg-of-mask": Case(lambda t, x: -x, bools(2), raises=RuntimeError),
    "neg-of-number": Case(lambda t: t.neg(1), raises=TypeError),
    "add-of-text": Case(lambda t, x: x + "a", floats(2), raises=TypeError),
    "shapes-disagree": Case(lambda t, x, y: x + y, floats(2), floats(3), raises=RuntimeError),
    "fused": each("addcmul addcdiv lerp", floats(2, 3), floats(3), floats(2, 1, low=0.2)),
    "fused-scaled": Case(lambda t, x, y: (x.addcmul(y, y, value=0.1), x.addcdiv(x, y, value=-2)), floats(3), floats(3)),
    "addcmul-truncates-value": Case(lambda t, x: x.addcmul(x, x, value=2.5), ints(3)),
    "addcdiv-of-ints": Case(lambda t, x: x.addcdiv(x, x), ints(3, low=1), raises=RuntimeError),
    "lerp-ends": Case(lambda t, x, y: (x.lerp(y, 0), x.lerp(y, 1.0)), exactly([1e8]), exactly([1.0])),
    "lerp-dtypes": Case(lambda t, x: x.lerp(x.double(), 0.5), floats(2), raises=RuntimeError),
    "result-type": Case(
        lambda t, x: (t.result_type(x, 1.0), t.result_type(x, t.tensor(1)), t.result_type(1, True)),
        ints(2, dtype="uint8"),
    ),
    "alpha-overflows": Case(lambda t, x: x.add(x, alpha=300), ints(3, dtype="int8"), raises=RuntimeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])


def test_scale_may_come_first_with_a_warning():
    case = Case(
        lambda t, x, y: (x.add(2, y), x.sub_(0.5, y).addcmul_(3, y, y).addcdiv_(-1, y, y)), floats(3), floats(3)
    )
    with pytest.warns(UserWarning, match="deprecated"):
        assert_matches_pytorch(case)
