import jax.numpy as jnp
import numpy as np
import pytest

import rushlight
from rushlight import dragon
from rushlight.dragon import Tensor, constant
from rushlight.dragon.operators import array as ops
from tests.dialects.comparing import MASK, A, K, P, X, agree, holds

BLOCK = np.arange(1, 25, dtype="float32").reshape(1, 2, 3, 4)

NUMERIC = {
    "Where": (lambda x, y: ops.Where([x, y, x > 0]), lambda x, y: jnp.where(x > 0, x, y), A, P[0]),
    "NonZero": (ops.NonZero, lambda x: jnp.argwhere(x, size=5), K),
    "IndexSelect": (lambda x: ops.IndexSelect(x, [[2, 2], [-1, 1]], -1), lambda x: x[:, [[2, 2], [-1, 1]]], A),
    "MaskedSelect": (lambda x: ops.MaskedSelect(x, constant(MASK.ravel(), "uint8")), lambda x: x[MASK], A),
    "Crop": (lambda x: ops.Crop(x, [1, constant(1)], [0, -1]), lambda x: x[1, 1:], A),
    "Slice": (lambda x: ops.Slice(x, -1, 2)[1], lambda x: x[:, 2:], A),
    "Stack": (lambda x, y: ops.Stack([x, y], -1), lambda x, y: jnp.stack([x, y], -1), A, P),
    "Concat": (lambda x, y: ops.Concat([x, y], 1), lambda x, y: jnp.concatenate([x, y], 1), A, P),
    "ChannelShuffle": (lambda x: ops.ChannelShuffle(x, -1, 2), lambda x: x[..., [0, 2, 1, 3]], BLOCK),
    "Reduce": (lambda x: ops.Reduce(x, [1, 3], "MEAN"), lambda x: x.mean((1, 3)), BLOCK),
    "Sum": (lambda x: ops.Sum(x, [], True), lambda x: x.sum(keepdims=True), A),
    "Mean": (lambda x: ops.Mean(x, 0), lambda x: x.mean(0), A),
    "ArgMax": (lambda x: ops.ArgMax(x, 0), lambda x: x.argmax(0), A),
    "ArgMin": (lambda x: ops.ArgMin(x, top_k=3), lambda x: x.ravel().argsort()[:3], A),
    "Max": (lambda x: ops.Max(x, 1, 2), lambda x: jnp.sort(x)[:, :0:-1], A),
    "Min": (lambda x: ops.Min(x, keep_dims=True), lambda x: x.min()[None], A),
    "Transpose": (lambda x: ops.Transpose(x, constant([2, 0, 3, 1])), lambda x: x.transpose(2, 0, 3, 1), BLOCK),
    "Repeat": (lambda x: ops.Repeat(x, repeats=constant(2)), lambda x: jnp.repeat(x, 2), A),
    "Tile": (lambda x: ops.Tile(x, [2, constant(3)]), lambda x: jnp.tile(x, (2, 3)), A),
    "Pad": (lambda x: ops.Pad(x, [1, (4, 0)], "REFLECT"), lambda x: jnp.pad(x, [(1, 1), (4, 0)], "reflect"), A),
    "OneHot": (lambda x: ops.OneHot(x, 6), lambda x: (x[..., None] == jnp.arange(6)).astype(int), K),
    "Flatten": (ops.Flatten, jnp.ravel, A),
    "Reshape": (lambda x: ops.Reshape(x, None, constant(K.T)), lambda x: x.reshape(3, 2), A),
    "Squeeze": (ops.Squeeze, jnp.squeeze, BLOCK),
    "ExpandDims": (lambda x: ops.ExpandDims(x, -1), lambda x: x[..., None], A),
    "Shape": (ops.Shape, lambda x: jnp.array(x.shape), A),
    "Arange": (lambda n: ops.Arange(n, 0, -2, "INT32"), lambda n: jnp.arange(7, 0, -2, "int32"), np.array(7)),
}

x, m, block = constant(X), constant(np.arange(1, 13).reshape(3, 4)), constant(BLOCK)
model, row = Tensor((9, 9, 2, 2)), constant([1, 2, 3])

EXAMPLES = [
    (lambda: ops.Where([x, -x, x > 3]), [[-1, 5, -3], [4, -2, 6]]),
    (lambda: ops.Where([x, 0, x > 3]), [[0, 5, 0], [4, 0, 6]]),
    (lambda: ops.Where([x > 3]), [[0, 1], [1, 0], [1, 2]]),
    (lambda: ops.NonZero(x > 3), [[0, 1], [1, 0], [1, 2]]),
    (lambda: ops.IndexSelect(x, [[2, 0], [-1, 1]], 1), [[[3, 1], [3, 5]], [[6, 4], [6, 2]]]),
    (lambda: ops.IndexSelect(x, 1), [4, 2, 6]),
    (lambda: ops.MaskedSelect(x, x > 3), [5, 4, 6]),
    (lambda: ops.Crop(block, [0, 1, 0, 2], [1, 1, 3, 2]), [[[[15, 16], [19, 20], [23, 24]]]]),
    (lambda: ops.Crop(block, [0, 1, 1, 1], [0, 0, -1, 2]), [[18, 19], [22, 23]]),
    (lambda: ops.Crop(m, [1, 1], [0, 2]), [6, 7]),
    (lambda: ops.Crop(block, start_axis=2, offsets=1, shape_like=model), [[[[6, 7], [10, 11]], [[18, 19], [22, 23]]]]),
    (lambda: ops.Crop(block, start_axis=-2, offsets=[0, 2], shape_like=model), BLOCK[:, :, 0:2, 2:4]),
    (lambda: ops.ChannelShuffle(ops.Arange(6), group=2), [0, 3, 1, 4, 2, 5]),
    (lambda: ops.ChannelShuffle(ops.Arange(6), group=3), [0, 2, 4, 1, 3, 5]),
    (lambda: ops.Mean(constant([1, 2], "int32")), 1),
    (lambda: ops.Sum(x, 0), [5, 7, 9]),
    (lambda: ops.ArgMax(x, 1), [1, 2]),
    (lambda: ops.ArgMax(x, 1, 2), [[1, 2], [2, 0]]),
    (lambda: ops.Max(x, 1, 2), [[5, 3], [6, 4]]),
    (lambda: ops.Min(x, 0, 1, True), [[1, 2, 3]]),
    (lambda: ops.ArgMax(x), 5),
    (lambda: ops.ArgMax(x, top_k=2), [5, 1]),
    (lambda: ops.ArgMax(x > 3, top_k=2), [1, 3]),
    (lambda: ops.Repeat(x, 1, 2), [[1, 1, 5, 5, 3, 3], [4, 4, 2, 2, 6, 6]]),
    (lambda: ops.Tile(x, [1, 2]), [[1, 5, 3, 1, 5, 3], [4, 2, 6, 4, 2, 6]]),
    (lambda: ops.Pad(x, [0, (1, 2)], value=9), [[9, 1, 5, 3, 9, 9], [9, 4, 2, 6, 9, 9]]),
    (lambda: ops.Pad(row, [(2, 1)], "REFLECT"), [3, 2, 1, 2, 3, 2]),
    (lambda: ops.Pad(row, [2], "EDGE"), [1, 1, 1, 2, 3, 3, 3]),
    (lambda: ops.OneHot([2, 0], 3, 5, -1), [[-1, -1, 5], [5, -1, -1]]),
    (lambda: ops.Arange(3), [0, 1, 2]),
    (lambda: ops.Arange(1, 8, 3), [1, 4, 7]),
    (lambda: ops.Arange(3, 0), []),
    (lambda: ops.Multinomial([[0, 1, 0]], 4), [[1, 1, 1, 1]]),
]
SHAPES = [
    (lambda a: ops.Flatten(a, axis=1), (1, 24)),
    (lambda a: ops.Flatten(a, axis=1, num_axes=2), (1, 6, 4)),
    (lambda a: ops.Flatten(a, keep_axes=1), (24,)),
    (lambda a: ops.Flatten(a, keep_axes=3), (1, 2, 12)),
    (lambda a: ops.Reshape(a, [0, 0, -1]), (1, 2, 12)),
    (lambda a: ops.Reshape(a, [-1, 4], a), (6, 4)),
    (lambda a: ops.Squeeze(ops.Reshape(a, [2, 1, 3, 4])), (2, 3, 4)),
    (lambda a: ops.Squeeze(ops.Reshape(a, [2, 1, 3, 4]), axis=0), (2, 1, 3, 4)),
    (ops.ExpandDims, (1, 1, 2, 3, 4)),
    (lambda a: ops.ExpandDims(a, axis=2), (1, 2, 1, 3, 4)),
    (lambda a: ops.Multinomial(a, 5, 0.1), (1, 2, 3, 5)),
]
BAD_ARGUMENTS = [
    lambda: ops.Where([x, x]),
    lambda: ops.IndexSelect(x, 2),
    lambda: ops.MaskedSelect(x, row > 1),
    lambda: ops.Crop(x, [-1]),
    lambda: ops.Crop(x, [1], [2]),
    lambda: ops.Crop(x, shape_like=x),
    lambda: ops.Crop(x, start_axis=0, offsets=1, shape_like=x),
    lambda: ops.Slice(ops.Arange(4), num_slices=3),
    lambda: ops.Slice(row, slice_points=[2, 1]),
    lambda: ops.Stack([x, row]),
    lambda: ops.Concat([]),
    lambda: ops.ChannelShuffle(row, group=2),
    lambda: ops.Reduce(x, operation="MAX"),
    lambda: ops.Sum(x, 2),
    lambda: ops.Max(x, 0, 3),
    lambda: ops.Tile(x, [2]),
    lambda: ops.Pad(x, [1]),
    lambda: ops.Pad(row, [1], "WRAP"),
    lambda: ops.Flatten(x, keep_axes=3),
    lambda: ops.Reshape(x, [4, -1]),
    lambda: ops.Reshape(x, None, "nobody"),
    lambda: ops.Arange(1.5),
]
BAD_DTYPES = [
    lambda: ops.Sum(x > 3),
    lambda: ops.Tile(constant([1], "int16"), [1]),
    lambda: ops.OneHot(Tensor("s", dtype="float64"), 2),
    lambda: ops.Where([x, x, x]),
    lambda: ops.Arange(2, dtype="bool"),
    lambda: ops.Multinomial(x.astype("float16")),
]


@pytest.mark.parametrize("name", NUMERIC)
def test_matches_jax(name):
    agree(Tensor, *NUMERIC[name])


@pytest.mark.parametrize("name", NUMERIC)
def test_symbolic_result_is_the_concrete_one(name):
    function, _, *arrays = NUMERIC[name]
    leaves = [Tensor("leaf", array.shape, array.dtype) for array in arrays]
    deferred, immediate = function(*leaves), function(*map(constant, arrays))
    assert deferred.dtype == immediate.dtype
    assert all(size in (None, known) for size, known in zip(deferred.shape, immediate.shape, strict=True))
    holds(dragon.function(leaves, deferred)(*arrays), immediate.numpy())


def test_every_operator_has_a_test_and_three_names():
    names = {name for name, member in vars(ops).items() if getattr(member, "__module__", "") == ops.__name__}
    assert {name for name in names if name[0] != "_"} == {*NUMERIC, "Multinomial"}
    assert all(getattr(ops, name) is getattr(dragon.ops, name) is getattr(dragon, name) for name in NUMERIC)


@pytest.mark.parametrize(("call", "values"), EXAMPLES)
def test_example(call, values):
    holds(call(), values)


@pytest.mark.parametrize(("call", "shape"), SHAPES)
def test_shape(call, shape):
    assert call(block).shape == call(Tensor("a", BLOCK.shape)).shape == shape


@pytest.mark.parametrize("call", BAD_ARGUMENTS)
def test_bad_argument(call):
    with pytest.raises(ValueError):
        call()


@pytest.mark.parametrize("call", BAD_DTYPES)
def test_bad_dtype(call):
    with pytest.raises(TypeError, match="must be one of"):
        call()


def test_slice_always_gives_a_list():
    def parts(**options):
        return [part.tolist() for part in ops.Slice(ops.Arange(7), **options)]

    assert parts(num_slices=3) == [[0, 1, 2], [3, 4, 5], [6]]
    assert parts(slice_points=[2, 3]) == [[0, 1], [2], [3, 4, 5, 6]]
    assert parts() == [list(range(7))]


def test_integer_arguments_are_read_at_evaluation():
    count, like = Tensor("count", (), "int64"), Tensor("like")
    repeated = ops.Repeat(row, repeats=count, name="repeated")
    reshaped = ops.Reshape(repeated, None, "like")
    assert (repeated.name, repeated.shape, repeated.dtype) == ("repeated", None, "int64")
    count.set_value(2)
    like.set_value(X)
    holds(reshaped, [[1, 1, 2], [2, 3, 3]])
    count.set_value(1)
    holds(repeated, [1, 2, 3])


def test_results_are_never_views():
    source = constant(X)
    for result in (ops.Flatten(source), ops.Crop(source), ops.Squeeze(source), ops.Pad(source, [0, 0], "EDGE")):
        result.fill(0)
    holds(source, X)


def test_multinomial_probabilities():
    rushlight.manual_seed(0)
    rows = constant(np.tile([0, 1, 0], (20000, 1)))
    for options, wanted in (({"normalize": True}, [0.212, 0.576, 0.212]), ({"eps": 0.3}, [0.1, 0.8, 0.1])):
        draws = ops.Multinomial(rows, **options).numpy()
        np.testing.assert_allclose(np.bincount(draws.ravel()) / 20000, wanted, atol=0.015)
    # A row takes all of its draws one way or the other.
    untouched = (ops.Multinomial(rows[:2000], 20, eps=0.3).numpy() == 1).all(1)
    np.testing.assert_allclose(untouched.mean(), 0.7, atol=0.04)
