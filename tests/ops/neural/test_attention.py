import numpy as np
import pytest

from tests.harness import assert_matches_pytorch, exactly, floats, ints
from tests.ops.neural.rows import functional


def attention(*inputs, order=1, raises=None, **options):
    return functional(lambda F, *a: F.scaled_dot_product_attention(*a, **options), *inputs, order=order, raises=raises)


QUERY, KEY, VALUE = floats(2, 4, 3, 5), floats(2, 4, 6, 5), floats(2, 4, 6, 2)

CASES = {
    "causal": attention(*[floats(2, 3, 4, dtype="float64")] * 3, is_causal=True, order=2),
    "causal-with-more-keys": attention(QUERY, KEY, VALUE, is_causal=True, scale=0.3),
    "added-mask": attention(QUERY, KEY, VALUE, floats(4, 1, 6)),
    "fully-masked-row-is-zero": attention(QUERY, KEY, VALUE, exactly(np.tri(3, 6, -1), "bool")),
    "seeded-dropout": attention(QUERY, KEY, VALUE, dropout_p=0.3),
    "grouped-queries": attention(QUERY, floats(2, 2, 6, 5), floats(2, 2, 6, 2), enable_gqa=True),
    "broadcast-memory": attention(QUERY, floats(6, 5), floats(4, 6, 2)),
    "bfloat16": attention(*[floats(1, 2, 3, 4, dtype="bfloat16", low=-1, high=1)] * 3),
    "laid-out-like-the-query": functional(
        lambda F, x: F.scaled_dot_product_attention(*[x.transpose(1, 2)] * 3), QUERY, strides=True
    ),
    "other-key-width": attention(QUERY, VALUE, VALUE, raises=RuntimeError),
    "integer-mask": attention(QUERY, KEY, VALUE, ints(3, 6), raises=RuntimeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
