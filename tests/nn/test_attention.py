import importlib

import pytest

from tests.harness import Case, assert_matches_pytorch, floats


def attend(t, query, key, corner, **keywords):
    mask = getattr(importlib.import_module(f"{t.__name__}.nn.attention.bias"), f"causal_{corner}")(2, 4)
    return t.nn.functional.scaled_dot_product_attention(query, key, key, mask, **keywords)


INPUTS = floats(1, 2, 2, 3), floats(1, 2, 4, 3)
CASES = {
    "corners": Case(lambda t, q, k: (attend(t, q, k, "upper_left"), attend(t, q, k, "lower_right")), *INPUTS),
    "causal-twice": Case(lambda t, q, k: attend(t, q, k, "upper_left", is_causal=True), *INPUTS, raises=ValueError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
