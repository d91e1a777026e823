"""Scaled dot-product attention, as one op."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rushlight._base import any_size, autocast_lower, precision, record, require_kind, with_layout_of
from rushlight._ops.arguments import require_same_dtype
from rushlight._ops.linear.accumulating import unrounded_product
from rushlight._ops.neural.common import as_type, constant, keep_where
from rushlight._ops.neural.dropout import draw_mask, require_probability, survivor_scale, thinned
from rushlight._ops.neural.softmax import probabilities
from rushlight._shapes import Shape, broadcast

if TYPE_CHECKING:
    from rushlight._tensor import Tensor

_NAME = "scaled_dot_product_attention"


def _batch_shape(query: Shape, key: Shape, value: Shape, grouped: bool) -> Shape:
    """Check the three shapes, and return the leading sizes that they broadcast to."""
    if min(len(query), len(key), len(value)) < 2 + grouped or query[-1] != key[-1] or key[-2] != value[-2]:
        raise RuntimeError(
            f"{_NAME}: needs a query (..., L, E), a key (..., S, E) and a value (..., S, V), got shapes "
            f"{list(query)}, {list(key)} and {list(value)}"
        )
    if not grouped:
        return broadcast(query[:-2], key[:-2], value[:-2])
    if query[-3] % key[-3] or query[-3] % value[-3]:
        raise RuntimeError(f"{_NAME}: {key[-3]} key and {value[-3]} value heads must divide {query[-3]} query heads")
    return (*broadcast(query[:-3], key[:-3], value[:-3]), query[-3])


def _stretched(x: Array, batch: Shape, grouped: bool) -> Array:
    if x.shape[:-2] == batch:
        return x
    return jnp.broadcast_to(jnp.repeat(x, batch[-1] // x.shape[-3], -3) if grouped else x, (*batch, *x.shape[-2:]))


def _masked(scores: Array, mask: Array, query: Array) -> Array:
    if mask.dtype not in (np.bool_, np.float32, query.dtype):
        raise RuntimeError(f"{_NAME}: attn_mask must be bool, float32 or the query's {query.dtype}, got {mask.dtype}")
    if broadcast(scores.shape, mask.shape) != scores.shape:
        raise RuntimeError(f"{_NAME}: attn_mask of shape {list(mask.shape)} does not broadcast to {list(scores.shape)}")
    bias = keep_where(mask, lax.full(mask.shape, 0, scores.dtype), -math.inf) if mask.dtype == np.bool_ else mask
    return lax.add(scores, lax.broadcast_to_rank(as_type(bias, scores), scores.ndim))


@jax.custom_jvp
def _without_future(scores: Array) -> Array:
    row, column = [lax.broadcasted_iota(np.int32, scores.shape, scores.ndim - back) for back in (2, 1)]
    return keep_where(lax.ge(row, column), scores, -math.inf)


@_without_future.defjvp
def _without_future_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    # The softmax that follows multiplies the hidden scores' changes by zero, which saves a pass to mask them.
    return _without_future(*primals), tangents[0]


@any_size
def _scaled_dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    scale: Array | None,
    survivors: Array | None,
    boost: Array | None,
    *,
    causal: bool,
    grouped: bool,
    precision: lax.Precision,
) -> Array:
    require_kind(_NAME, query, "f")
    require_same_dtype(_NAME, query, key, value)
    batch = _batch_shape(query.shape, key.shape, value.shape, grouped)
    query, key, value = [_stretched(x, batch, grouped) for x in (query, key, value)]
    rows, columns, shared = len(batch), len(batch) + 1, (tuple(range(len(batch))),) * 2
    scores = unrounded_product(query, key, (((columns,), (columns,)), shared), precision)
    scores = lax.mul(
        scores, constant((query.shape[-1] or 1) ** -0.5, scores) if scale is None else as_type(scale, scores)
    )
    if causal:
        scores = _without_future(scores)
    if mask is not None:
        scores = _masked(scores, mask, query)
    weights = probabilities(scores, columns, mask is not None)
    if survivors is not None and boost is not None:
        weights = thinned(weights, survivors, boost)
    return as_type(unrounded_product(as_type(weights, value), value, (((columns,), (rows,)), shared), precision), value)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Average the values, weighted by the softmax of each query's products with the keys.

    A boolean mask is true where attention is allowed, and any other is added. A query that may see nothing gets zeros.
    """
    if attn_mask is not None and hasattr(attn_mask, "_follows_query"):  # A mask from `nn.attention.bias`.
        if is_causal:
            raise ValueError(f"{_NAME}: a CausalBias is causal already; leave out is_causal")
        attn_mask = attn_mask.to(query.device)
    survivors = None
    if dropout_p:
        require_probability(dropout_p, RuntimeError)
        batch = _batch_shape(query.shape, key.shape, value.shape, enable_gqa)
        survivors = draw_mask(query, (*batch, query.shape[-2], key.shape[-2]), dropout_p)
    result = record(
        _scaled_dot_product_attention,
        *autocast_lower(query, key, value, attn_mask),
        scale,
        survivors,
        survivor_scale(dropout_p) if dropout_p else None,
        causal=bool(is_causal),
        grouped=enable_gqa,
        precision=precision(),
    )
    # PyTorch's fused kernel lays its result out like the query, and callers rely on that for a `view`.
    return with_layout_of(result, query) if result.ndim == 4 and not dropout_p else result
