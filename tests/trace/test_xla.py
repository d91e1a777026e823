"""What the compiler would change if it were left to itself."""

import math

import numpy as np
import pytest

from tests.harness import Case, assert_matches_pytorch, exactly

LONG = np.where(np.arange(8192) == 77, math.nan, 1.0)


def plain(numbers, dtype="float32"):
    return exactly(numbers, dtype, grad=False)


CASES = {
    "nan-in-long-reductions": Case(
        lambda t, x: (x.max(), x.min(), x.clamp(min=0).sum(), x.double().max()), plain(LONG)
    ),
    "nan-in-fused-extremes": Case(
        lambda t, x: (
            t.maximum(x, x * 0).sum(),
            t.minimum(x * 0, x).sum(),
            (x[None] @ t.eye(8192, 1)).amax(),
            x.view(2, -1).amin(1),
        ),
        plain(LONG),
    ),
    "long-sum-of-rounded-halves": Case(
        lambda t, x: (x.bfloat16().float().sum(), x.half().float().sum()), plain([0.3] * 8192)
    ),
    "true-division": Case(lambda t, x: (x * 41 / 41 == x, x / x.amax(0, True) == 1), plain(np.arange(1.0, 1001))),
    "overflow": Case(lambda t, x: (x.exp().log(), (x.exp() * (20 - x).exp()), (x**16 * x**16).sqrt()), plain([100.0])),
    "order-of-operations": Case(lambda t, x: (x / 1e25 / 1e25 > 0, (x / x + 1e8) - 1e8), plain([1e30])),
    "nan-times-mask": Case(lambda t, x: x * (x > 1), plain([math.nan, -math.inf])),
    "half-rounds-between-ops": Case(lambda t, x: (x + 512).float(), plain([1.0], "bfloat16")),
    "half-with-a-large-number": Case(lambda t, x: x * 1e5, plain([1e-3], "float16")),
    "64-bit": Case(lambda t, x: ((x + 2**40) * 2, x.double() + 0.1, x * 0.5, x / x), plain([2**53 + 1], "int64")),
    "number-above-int64": Case(lambda t, x: x * 2**63, plain([1.0])),
    "narrowing-wraps": Case(lambda t, x: x.to(t.uint8), plain([-1.0, 300.0])),
    "complex-gradient": Case(lambda t, z: z.abs() ** 2, exactly([1 + 2j], "complex64"), order=2),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
