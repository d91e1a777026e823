from math import inf, nan

import pytest

from tests.harness import Case, assert_matches_pytorch, exactly, ints

CASES = {
    "nonzero": Case(
        lambda t, x: (t.nonzero(x), x.nonzero(as_tuple=True), t.argwhere(x * 0)), exactly([[0, nan], [2, -0.0]])
    ),
    "nonzero-0-d": Case(lambda t, x: (x.nonzero(), x.nonzero(as_tuple=True), (x * 0).nonzero()), exactly(2)),
    "nonzero-static": Case(
        lambda t, x: (t.nonzero_static(x, size=1), x.nonzero_static(size=3, fill_value=9)), exactly([[0, 1], [2, 0]])
    ),
    "searchsorted": Case(
        lambda t, s, v: (
            t.searchsorted(s, v),
            t.searchsorted(s, v, side="right"),
            t.searchsorted(s, 2.5, out_int32=True),
        ),
        exactly([1, 2, 2, 4], "int64"),
        exactly([[2, nan], [-inf, 4]]),
    ),
    "searchsorted-long-rows": Case(
        lambda t, s, v: [t.searchsorted(s, v, right=r, sorter=s.argsort()) for r in (False, True)],
        ints(2, 70),
        ints(2, 30, low=-11, high=12),
    ),
    "searchsorted-contradiction": Case(
        lambda t, s: t.searchsorted(s, s, right=True, side="left"), ints(1), raises=RuntimeError
    ),
    "bucketize": Case(
        lambda t, v, b: (t.bucketize(v, b), t.bucketize(v, b, right=True)), ints(2, 4), exactly([-3, 0, 5])
    ),
    "isin": Case(
        lambda t, x, y: (t.isin(x, y), t.isin(x, y[:3], invert=True), t.isin(2, y), t.isin(x, 3)),
        ints(3, 4),
        ints(40, high=60),
    ),
    "isin-with-nan": Case(lambda t, x, y: t.isin(x, y), exactly([nan, 39, 40, 0]), exactly([nan, *range(40), nan])),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
