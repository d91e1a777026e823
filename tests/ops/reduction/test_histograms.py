from math import nan

import pytest

from tests.harness import Case, assert_matches_pytorch, exactly, floats, ints

CASES = {
    "bincount": Case(
        lambda t, n, x: (t.bincount(n), n.bincount(x, 9), n.bincount(n), n[:0].bincount(minlength=2)),
        ints(8, low=0, high=5),
        floats(8, grad=False),
    ),
    "bincount-negative": Case(lambda t, n: n.bincount(), exactly([1, -1], "int64"), raises=RuntimeError),
    "histc": Case(lambda t, x: (t.histc(x, 5), x.histc(3, -1, 1), x[:1].histc(4), x[:0].histc(2)), floats(30)),
    "histc-of-nan": Case(lambda t, x: x.histc(), exactly([1, nan]), raises=RuntimeError),
    "histogram": Case(
        lambda t, x, w: (t.histogram(x, 40), x.histogram(3, range=(-1, 1), weight=w, density=True)),
        floats(4, 5, grad=False),
        floats(4, 5, low=0, grad=False),
    ),
    "histogram-edges": Case(
        lambda t, x, e: x.histogram(e), exactly([0, 1, 2, 4, 5, nan], grad=False), exactly([1, 2, 4], grad=False)
    ),
    "histogramdd": Case(
        lambda t, x: (t.histogramdd(x, [2, 3], density=True), t.histogramdd(x, 2, range=[0, 1, -1, 2])),
        floats(20, 2, grad=False),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
