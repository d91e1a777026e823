from math import inf, nan

import pytest

from tests.harness import Case, assert_matches_pytorch, bools, exactly, floats, ints

CASES = {
    "logcumsumexp-far-from-zero": Case(
        lambda t, x: (
            (x + 1e4).logcumsumexp(0) if t.__name__ == "rushlight" else (x + 1e4).double().logcumsumexp(0).float()
        ),
        floats(6),
    ),
    "cumsum": Case(
        lambda t, x, b: (t.cumsum(x, 0), x[0, 0].cumsum(0), x[:0].cumsum(0), b.cumsum(0)), floats(3, 2), bools(4)
    ),
    "cumsum-accumulates-half-in-float32": Case(lambda t, x: x.cumsum(0), exactly([0.1] * 1000, "bfloat16", grad=False)),
    "cumprod-with-zeros": Case(lambda t, x: t.cumprod(x, 1), exactly([[2, 0, 3, 0], [1, 2, 3, 4]]), order=2),
    "in-place-keeps-the-dtype": Case(lambda t, x: (x[0].cumsum_(0), x[1].cumprod_(0), x), ints(2, 3, dtype="int8")),
    "records-go-to-the-latest": Case(
        lambda t, x: (t.cummax(x, 1), t.cummin(x, 1)), exactly([[1, 1, 1, 0], [2, nan, 3, nan]])
    ),
    "logcumsumexp": Case(lambda t, x: t.logcumsumexp(x, -1), floats(2, 4), order=2),
    "logcumsumexp-extremes": Case(lambda t, x: x.logcumsumexp(0), exactly([-inf, -inf, 1000, inf, inf], grad=False)),
    "cumsum-in-place-on-expanded": Case(lambda t, x: x.expand(3).cumsum_(0), floats(1), raises=RuntimeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
