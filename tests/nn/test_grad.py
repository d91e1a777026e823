import pytest

from tests.harness import TIERS, Case, assert_matches_pytorch, floats


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_gradients_of_a_convolution(rank):
    def both(t, x, weight, upstream):
        of_input, of_weight = [getattr(t.nn.grad, f"conv{rank}d_{name}") for name in ("input", "weight")]
        return of_input(x.shape, weight, upstream, 2, 1, groups=2), of_weight(x, weight.shape, upstream, 2, 1, groups=2)

    inputs = floats(1, 4, *[4] * rank), floats(2, 2, *[3] * rank), floats(1, 2, *[2] * rank)
    assert_matches_pytorch(Case(both, *inputs), TIERS[:1])
