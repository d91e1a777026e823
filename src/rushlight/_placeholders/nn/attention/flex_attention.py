"""Attention with programmable scores."""

from rushlight._placeholders._refusal import Refused, refused

_FEATURE = "flex attention; use scaled_dot_product_attention"
_DEFAULT_SPARSE_BLOCK_SIZE = 128
flex_attention = create_block_mask = refused(_FEATURE)


class BlockMask(Refused, feature=_FEATURE): ...


class AuxRequest(Refused, feature=_FEATURE): ...
