from math import inf, nan

import pytest

from tests.harness import Case, assert_matches_pytorch, bools, exactly, floats, ints
from tests.ops.pointwise.cases import EDGES, each, every_pair

CASES = {
    "where": Case(
        lambda t, c, x, y: (t.where(c, x, y), x.where(c, 0), t.where(c, 1, 2.5)), bools(2, 3), floats(3), floats(2, 1)
    ),
    "where-indices": Case(lambda t, c: t.where(c), bools(2, 3)),
    "where-leaks-nan": Case(lambda t, x: t.where(x > 0, x.sqrt(), 0), exactly([-1.0, 4.0])),
    "where-float-condition": Case(lambda t, x: t.where(x, x, x), floats(2), raises=RuntimeError),
    "where-two-arguments": Case(lambda t, c: t.where(c, c), bools(2), raises=TypeError),
    "masked-fill": Case(
        lambda t, x, m, v: (x.masked_fill(m, -inf), t.masked_fill(x, m, v)), floats(3), bools(2, 3), floats()
    ),
    "masked-fill-keeps-dtype": Case(lambda t, x, m: x.masked_fill_(m, 2.7), ints(4), bools(4)),
    "masked-fill-overflow": Case(
        lambda t, x, m: x.masked_fill(m, -1e9), floats(2, dtype="float16"), bools(2), raises=RuntimeError
    ),
    "masked-fill-int-mask": Case(lambda t, x: x.masked_fill(x, 0), ints(2), raises=RuntimeError),
    "extremes": each("maximum minimum fmax fmin clamp_min clamp_max", *every_pair(EDGES)),
    "extremes-of-masks": each("maximum minimum fmax", bools(6), bools(6)),
    "clamp-at-the-bounds": Case(lambda t, x: x.clamp(-1, 1), exactly(EDGES)),
    "clamp-by-tensors": Case(
        lambda t, x, low, high: x[:, None].clamp(low, high), exactly([-2, -1, 0, 1, 2]), *every_pair([-1, 0, 1])
    ),
    "clamp-promotes": Case(lambda t, x: (x.clamp(0.5), x.clamp(max=2), x.clamp(3, 1)), ints(4)),
    "clamp-shields-sqrt": Case(
        lambda t, x, y: (x.clamp(min=0).sqrt(), y.maximum(y * 0).sqrt()), exactly([-1, 4]), exactly([4])
    ),
    "clamp-overflow": Case(lambda t, x: x.clamp(max=300), ints(2, dtype="int8"), raises=RuntimeError),
    "clamp-without-bounds": Case(lambda t, x: x.clamp(), floats(2), raises=RuntimeError),
    "nan-to-num": Case(lambda t, x: (x.nan_to_num(), x.half().nan_to_num(), x.nan_to_num(1, 2, 3)), exactly(EDGES)),
    "nan-to-num-other-kinds": Case(
        lambda t, z, n: (z.nan_to_num(), n.nan_to_num()), exactly([complex(nan, inf)], "complex64", grad=False), ints(2)
    ),
    "where-number-overflows": Case(lambda t, x: x.where(x > 0, 300), ints(3, dtype="int8"), raises=RuntimeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
