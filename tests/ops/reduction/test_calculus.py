import pytest

from tests.harness import Case, assert_matches_pytorch, bools, exactly, floats, ints

CASES = {
    "diff": Case(
        lambda t, x, y, b: (t.diff(x), x.diff(2, 0, y, y), x.diff(9), b.diff()), floats(3, 4), ints(1, 4), bools(5)
    ),
    "diff-mismatched-ends": Case(lambda t, x, y: x.diff(prepend=y), floats(2, 3), floats(3, 1), raises=RuntimeError),
    "gradient-even": Case(lambda t, x: (t.gradient(x), t.gradient(x, spacing=0.5, dim=1, edge_order=2)), floats(3, 4)),
    "gradient-uneven": Case(
        lambda t, y, x: t.gradient(y, spacing=(x,), edge_order=2), floats(4), exactly([0, 1, 3, 7])
    ),
    "gradient-too-short": Case(lambda t, x: t.gradient(x, edge_order=2), floats(2), raises=RuntimeError),
    "trapezoid": Case(
        lambda t, y, x: (
            t.trapezoid(y, dx=2),
            t.trapz(y, x, dim=0),
            t.cumulative_trapezoid(y, y),
            t.trapezoid(y.detach()[:, :0]),
        ),
        floats(3, 4),
        floats(3),
    ),
    "trapezoid-of-integers": Case(
        lambda t, y, x: (t.trapezoid(y), t.trapezoid(y, x)), *[ints(4, dtype="uint8", low=0)] * 2
    ),
    "trapezoid-dim-and-axis": Case(lambda t, y: t.trapezoid(y, dim=0, axis=1), floats(2, 3), raises=TypeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
