import pytest

from rushlight._trace.settings import Tier
from tests.harness import Case, assert_matches_pytorch, floats


def doubles(*shapes):
    return [floats(*shape, dtype="float64") for shape in shapes]


def normalised(t, x, w):
    return t.nn.functional.batch_norm(t.conv2d(x, w), None, None, training=True)


CASES = {
    "batch-norm-of-one-image": Case(normalised, *doubles((1, 8, 21, 21), (16, 8, 2, 2))),
    "implied": Case(lambda t, x, m: (x - m).square().sum((0, 1)), *doubles((400, 1, 16), (1, 1, 16))),
    "mean-over-the-batch": Case(lambda t, x, s: (x - x.mean(0, keepdim=True)) * s, *doubles((21, 20, 16), (20, 16))),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name], [Tier.FUSED])
