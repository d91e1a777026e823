from math import nan

import pytest

from tests.harness import Case, assert_matches_pytorch, exactly, floats

CASES = {
    "median-is-the-lower-middle": Case(lambda t, x: (t.median(x), x.median(1), x.median(0, True)), floats(3, 4)),
    "median-shares-ties": Case(lambda t, x: x.median(), exactly([1, 2, 2, 2, 3])),
    "median-and-nan": Case(
        lambda t, x: (x.median(1), t.nanmedian(x, 1), x.nanmedian(), x[:0].median()),
        exactly([[1, nan, 3, nan], [4, 2, 6, 0]]),
    ),
    "kthvalue": Case(lambda t, x: (t.kthvalue(x, 2), x.kthvalue(1, 0, True)), floats(3, 4)),
    "kthvalue-out-of-range": Case(lambda t, x: x.kthvalue(0), floats(3), raises=RuntimeError),
    "mode": Case(lambda t, x: (t.mode(x), x.mode(0, True)), exactly([[2, 1, 1, 2, 3], [5, 4, 3, 2, 3]])),
    "quantile": Case(
        lambda t, x, q: (t.quantile(x, q, 1, True), x.quantile(0.3)), floats(2, 5), floats(3, low=0, high=1)
    ),
    "quantile-interpolations": Case(
        lambda t, x: [x.quantile(0.5, interpolation=m) for m in ("lower", "higher", "nearest", "midpoint")],
        floats(4, grad=False),
    ),
    "quantile-and-nan": Case(
        lambda t, x: (x.quantile(0.3, 1), t.nanquantile(x, 0.3, 1)), exactly([[1, nan, 3], [nan] * 3], grad=False)
    ),
    "quantile-beyond-one": Case(lambda t, x, q: x.quantile(q), floats(3), exactly([1.5]), raises=RuntimeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
