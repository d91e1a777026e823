import numpy as np
import pytest
from jax import lax

import rushlight
from rushlight._base import record
from rushlight._trace.settings import Tier
from tests.harness import Case, assert_matches_pytorch, floats, on_tier


def doubles(*shapes):
    return [floats(*shape, dtype="float64") for shape in shapes]


def normalised(t, x, w):
    return t.nn.functional.batch_norm(t.conv2d(x, w), None, None, training=True)


CASES = {
    "batch-norm-of-one-image": Case(normalised, *doubles((1, 8, 21, 21), (16, 8, 2, 2))),
    "implied": Case(lambda t, x, m: (x - m).square().sum((0, 1)), *doubles((400, 1, 16), (1, 1, 16))),
    "mean-over-the-batch": Case(lambda t, x, s: (x - x.mean(0, keepdim=True)) * s, *doubles((21, 20, 16), (20, 16))),
    "factor-of-ones": Case(lambda t, x: (x @ t.ones(20, 20), x @ -x[0, 0].expand(20, 20)), floats(259, 20, grad=False)),
    "gradient-of-a-summed-product": Case(lambda t, x: t.autograd.grad((x @ x.T).sum(), x), *doubles((259, 20))),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name], [Tier.FUSED])


def spread_factor(x):
    return x @ lax.full((20, 20), 2, x.dtype)


def branches(x):
    return lax.cond(x[0, 0] > 0, spread_factor, lambda x: x, x)


def loops(x):
    return lax.while_loop(lambda x: x[0, 0] < 2, spread_factor, x)


@pytest.mark.parametrize("fn", [branches, loops])
def test_bodies_are_safe_too(fn):
    with on_tier(Tier.FUSED):
        np.testing.assert_array_equal(record(fn, rushlight.ones(259, 20)).numpy(), np.full((259, 20), 40))
