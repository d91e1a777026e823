from math import inf, nan

import pytest

from tests.harness import Case, assert_matches_pytorch, bools, exactly, floats, ints

CASES = {
    "sum": Case(
        lambda t, x: (t.sum(x), x.sum(-1), x.sum([0, 2], True), x.sum(()), x.sum(axis=1, keepdims=True)),
        floats(2, 3, 4),
    ),
    "sum-widens-integers": Case(
        lambda t, x, b: (x.sum(), x.sum(dtype=t.int8), b.sum(), b.sum(dtype=t.bool), x.prod()),
        ints(4, dtype="uint8", low=200, high=255),
        bools(5),
    ),
    "sum-accumulates-half-in-float32": Case(lambda t, x: (x.sum(), x.mean()), exactly([0.1] * 1000, "bfloat16")),
    "sum-out-decides-the-dtype": Case(lambda t, x, out: (t.sum(x, 0, out=out), out), ints(2, 3), floats(0, grad=False)),
    "sum-out-disagrees-with-dtype": Case(
        lambda t, x: t.sum(x, 0, dtype=t.float32, out=x.clone()), ints(2), raises=RuntimeError
    ),
    "sum-repeated-dim": Case(lambda t, x: x.sum((1, -1)), floats(2, 3), raises=RuntimeError),
    "sum-dim-out-of-range": Case(lambda t, x: x.sum(2), floats(2, 3), raises=IndexError),
    "sum-of-a-list": Case(lambda t: t.sum([1, 2]), raises=TypeError),
    "0-d": Case(lambda t, x: (x.sum(0, True), x.mean(-1), x.prod(0), x.any(0), x.logsumexp(0)), floats()),
    "empty": Case(lambda t, x: (x.sum(0), x.mean(), x.prod(0), x.all(), x.any(0), x.logsumexp(0)), floats(0, 2)),
    "sum-to-size": Case(
        lambda t, x, n: (x.sum_to_size(3, 1), x.sum_to_size(x.shape), n.sum_to_size(()), n[None].sum_to_size(1)),
        floats(2, 3, 4),
        ints(dtype="int8"),
    ),
    "sum-to-wrong-size": Case(lambda t, x: x.sum_to_size(2), floats(2, 3), raises=RuntimeError),
    "mean": Case(lambda t, x, n: (t.mean(x), x.mean((0, -1), True), n.mean(dtype=t.float64)), floats(2, 3, 2), ints(3)),
    "mean-of-integers": Case(lambda t, x: x.mean(), ints(3), raises=RuntimeError),
    "nan-left-out": Case(lambda t, x: (t.nansum(x, 1), t.nanmean(x), x.nanmean(1)), exactly([[1, nan], [2, 5]])),
    "prod-with-zeros": Case(lambda t, x: t.prod(x, 1), exactly([[2, 0, 3], [0, 0, 4], [1, 2, 3]]), order=2),
    "logsumexp": Case(
        lambda t, x: t.logsumexp(x, 1, True),
        exactly([[1000, 1001], [-inf, 2], [-3, 1]]),
        order=2,
    ),
    "logsumexp-of-infinities": Case(
        lambda t, x, n: (x.logsumexp(1), n.logsumexp(0)), exactly([[-inf, -inf], [inf, 0]], grad=False), ints(3)
    ),
    "count-nonzero": Case(lambda t, x: (t.count_nonzero(x), x.count_nonzero(1)), exactly([[0, nan], [-0.0, 0]])),
    "all-and-any": Case(
        lambda t, b, x: (t.all(b), t.any(b, (0, 2)), b.all(()), x.any(0, True)),
        bools(2, 3, 2),
        ints(3, dtype="uint8", low=0),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
