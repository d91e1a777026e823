from math import inf, nan

import pytest

from tests.harness import Case, assert_matches_pytorch, exactly, floats, ints

CASES = {
    "sort": Case(lambda t, x: (t.sort(x), x.sort(0, True), t.argsort(x, -1), t.msort(x), x[0, 0].sort()), floats(3, 4)),
    "sort-is-stable-with-nan-last": Case(
        lambda t, x: (x.sort(stable=True), x.sort(descending=True, stable=True)),
        exactly([1, -nan, 0.0, 1, -0.0, nan, inf]),
    ),
    "sort-keeps-strides": Case(lambda t, x: x.t().sort(), ints(2, 3), strides=True),
    "sort-complex": Case(lambda t, x: x.sort(), floats(2, dtype="complex64"), raises=RuntimeError),
    "topk": Case(lambda t, x: (t.topk(x, 2), x.topk(1, 0, False), x.topk(0)), floats(3, 4)),
    "topk-nan-is-largest": Case(lambda t, x: (x.topk(2), x.topk(4, largest=False)), exactly([1, -nan, inf, -inf, 0])),
    "topk-extreme-integers": Case(lambda t, x: x.topk(2, largest=False), exactly([0, 127, -128], "int8")),
    "topk-too-many": Case(lambda t, x: x.topk(3), floats(2), raises=RuntimeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
