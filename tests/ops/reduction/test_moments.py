import pytest

import rushlight
from tests.harness import Case, assert_matches_pytorch, exactly, floats, ints

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")

CASES = {
    "var": Case(
        lambda t, x: (t.var(x), x.var(False), x.var(1, False, True), x.var((0, 1), correction=0.5)), floats(3, 4)
    ),
    "std": Case(lambda t, x: (t.std(x, unbiased=False), x.std(axis=-1, keepdims=True)), floats(3, 4), order=2),
    "with-mean": Case(
        lambda t, x: (t.var_mean(x, 0), t.std_mean(x, dim=1, keepdim=True)), floats(3, 4, dtype="complex64")
    ),
    "std-of-equal-values-has-zero-gradient": Case(lambda t, x: x.std(), exactly([0.5] * 7)),
    "equal-values-have-no-spread": Case(lambda t, x: x.std(1) == 0, exactly([[0.1] * 7, [0.7] * 7])),
    "far-from-zero": Case(lambda t, x: x.var(), floats(50, low=1e4, high=1e4 + 1, grad=False)),
    "no-degrees-of-freedom": Case(lambda t, x: (x[:1].var(), x.var(correction=5), x[:0].std()), floats(2, grad=False)),
    "integers": Case(lambda t, x: x.std(), ints(3), raises=RuntimeError),
    "unbiased-twice": Case(lambda t, x: x.std(True, False), floats(3), raises=TypeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])


def test_too_few_elements_warn_at_the_callers_line():
    with pytest.warns(UserWarning, match="degrees of freedom") as caught:
        rushlight.tensor([1.0]).var()
    assert caught[0].filename == __file__
