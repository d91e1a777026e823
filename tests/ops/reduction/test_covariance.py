import pytest

from tests.harness import Case, assert_matches_pytorch, exactly, floats, ints

CASES = {
    "cov": Case(
        lambda t, x, n: (t.cov(x), x[0].cov(correction=0), n.cov()), floats(2, 5, dtype="complex64"), ints(2, 3)
    ),
    "weights": Case(
        lambda t, x, f, a: (x.cov(fweights=f), x.cov(fweights=f, aweights=a)),
        floats(2, 4),
        ints(4, low=1),
        floats(4, low=0.1),
    ),
    "weights-promote": Case(
        lambda t, x, a: x.cov(aweights=a), floats(2, 4), floats(4, low=0.1, dtype="float64", grad=False)
    ),
    "negative-weights": Case(lambda t, x, a: x.cov(aweights=a), floats(2), exactly([2, -1]), raises=RuntimeError),
    "corrcoef": Case(lambda t, x: (t.corrcoef(x), x[0].corrcoef()), floats(3, 5)),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
