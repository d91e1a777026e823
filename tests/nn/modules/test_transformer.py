import numpy as np
import pytest

import rushlight
from rushlight.nn.attention import SDPBackend, sdpa_kernel
from tests.harness import TIERS, Case, assert_matches_pytorch, exactly, floats


def doubles(*shape):
    return floats(*shape, dtype="float64")


PADDING = exactly([[0, 0, 0, 1], [0, 0, 1, 1]], "bool")


def attend(t, *inputs, layer=None, **options):
    attention = t.nn.MultiheadAttention(6, 2, 0.2, dtype=t.float64, **layer or {})
    return attention(*inputs, **options), repr(attention), dict(attention.state_dict())


def translate(t, source, target, padding, **options):
    model = t.nn.Transformer(6, 2, 2, 1, 5, dtype=t.float64, **options)
    causal = model.generate_square_subsequent_mask(3, dtype=t.float64)
    result = model(source, target, tgt_mask=causal, src_key_padding_mask=padding, memory_key_padding_mask=padding)
    return result, repr(model), list(model.state_dict())


def encode_for_inference(t, source, padding):
    encoder = t.nn.TransformerEncoder(t.nn.TransformerEncoderLayer(6, 2, 5, batch_first=True), 1).eval()
    with t.no_grad():
        return [
            encoder(source, src_key_padding_mask=mask)[:, mask.logical_not().any(0)] for mask in (padding, ~padding)
        ]


CASES = {
    "self-attention": Case(lambda t, x: attend(t, x, x, x, layer={"batch_first": True}), doubles(2, 4, 6)),
    "one-sequence": Case(lambda t, x, m: attend(t, x, m, m, average_attn_weights=False), doubles(3, 6), doubles(4, 6)),
    "extra-keys-and-both-masks": Case(
        lambda t, q, k, v, padding, mask: attend(
            t, q, k, v, padding, False, mask, layer={"kdim": 5, "add_bias_kv": True, "add_zero_attn": True}
        ),
        *(
            doubles(3, 2, 6),
            doubles(4, 2, 5),
            doubles(4, 2, 6),
            PADDING,
            exactly(np.tri(12, 4).reshape(4, 3, 4), "bool"),
        ),
    ),
    "seeded-training": Case(translate, doubles(4, 2, 6), doubles(3, 2, 6), PADDING),
    "batch-and-norm-first": Case(
        lambda t, *inputs: translate(t, *inputs, batch_first=True, norm_first=True, activation="gelu", bias=False),
        *(doubles(2, 4, 6), doubles(2, 3, 6), PADDING),
    ),
    "inference-zeroes-trailing-padding": Case(encode_for_inference, floats(2, 4, 6), PADDING),
    "causal-hint-without-mask": Case(
        lambda t, x: attend(t, x, x, x, is_causal=True), doubles(3, 6), raises=RuntimeError
    ),
    "other-width": Case(lambda t, x: attend(t, x, x, x), doubles(3, 4), raises=AssertionError),
    "transposed-padding": Case(
        lambda t, x, padding: attend(t, x, x, x, padding.T), doubles(4, 2, 6), PADDING, raises=AssertionError
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name], tiers=TIERS[:1])


def test_every_kernel_choice_gives_the_same_attention():
    x = rushlight.randn(2, 3, 4)
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
        chosen = rushlight.nn.functional.scaled_dot_product_attention(x, x, x)
    assert rushlight.allclose(chosen, rushlight.nn.functional.scaled_dot_product_attention(x, x, x))
    with pytest.raises(AssertionError, match="SDPBackend"), sdpa_kernel("flash"):
        pass
