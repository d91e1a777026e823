import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rushlight
from rushlight.flint import Tensor
from tests.dialects.comparing import MASK, A, K, P, X, agree, holds, untested

OPERATORS = {"add": (A, P[0]), "sub": (A, P), "mul": (A, P), "truediv": (A, P), "matmul": (A, P.T), "pow": (P, A)}
NUMERIC = {
    "exp": (Tensor.exp, jnp.exp, A),
    "exp-of-integers": (Tensor.exp, jnp.exp, K),
    "log": (Tensor.log, jnp.log, P),
    "softmax": (Tensor.softmax, jax.nn.softmax, A),
    "log_softmax": (lambda x: (x * 100).log_softmax(0), lambda x: jax.nn.log_softmax(x * 100, 0), X),
    "sum": (lambda x: x.sum((0, -1), keepdims=True), lambda x: x.sum((0, -1), keepdims=True), A),
    "max": (lambda x: x.max(-1), lambda x: x.max(-1), A),
    "argmax": (lambda x: x.argmax(0), lambda x: x.argmax(0), A),
    "view": (lambda x: x.permute((1, 0)).view(-1), lambda x: x.T.ravel(), A),
    "transpose": (lambda x: x.transpose(-1, 0), jnp.transpose, A),
    "squeeze": (lambda x: x.unsqueeze(-1).unsqueeze(0).squeeze(0), lambda x: x[..., None], A),
    "neg": (Tensor.__neg__, jnp.negative, A),
    "slices": (lambda x: x.__getitem__((1, slice(1, None))), lambda x: x[1, 1:], A),
    "reversed": (lambda x: x[::-1, None], lambda x: x[::-1, None], A),
    "repeated-index": (lambda x, i: x[:, i], lambda x, i: x[:, i], A, np.uint8([2, 2, 0])),
    "separated-indices": (lambda x: x[0, :, [0, 2, 2]], lambda x: x[0, :, [0, 2, 2]], A[None]),
    "mask": (lambda x: x[MASK], lambda x: x[MASK], A),
    "power-of-number": (lambda x: x**2, lambda x: x**2, A),
}


@pytest.mark.parametrize("name", NUMERIC)
def test_matches_jax(name):
    agree(Tensor, *NUMERIC[name])


@pytest.mark.parametrize("name", OPERATORS)
def test_operator_matches_jax(name):
    op, (first, second) = getattr(operator, name), OPERATORS[name]
    agree(Tensor, op, op, first, second)
    agree(Tensor, lambda y: op(first, y), lambda y: op(first, y), second)


def test_every_member_has_a_test():
    assert untested(Tensor, __file__, [f"__{form}{name}__" for name in OPERATORS for form in ("", "r")]) == set()


def test_dtypes_are_numpys():
    x, i = Tensor(X), Tensor([1, 2])
    results = [Tensor(2.0), i, x, 5 - x, x * Tensor(2.0), i / i, i * 0.5, x + [1, 2, 3], Tensor.randn(2)]  # noqa: RUF005
    names = "float64 int64 float32 float32 float64 float64 float64 float64 float32"
    assert [result.dtype for result in results] == [np.dtype(name) for name in names.split()]
    holds(5 - x, 5 - X)
    with pytest.raises(ValueError):
        i**-1


def test_attributes():
    x = Tensor(X)
    assert (x.shape, x.ndim, x.numel, x.dim(), x.size(), x.size(-1)) == ((2, 3), 2, 6, 2, (2, 3), 3)
    assert type(x.shape) is tuple and type(x.data) is np.ndarray and x.grad is None and x.grad_fn is None
    assert x != Tensor(X) and x.__repr__() == "Tensor([[1., 5., 3.],\n        [4., 2., 6.]])"
    zeros = Tensor.zeros(2, 3, requires_grad=True)
    holds(zeros.grad, np.zeros((2, 3)), "float32")
    holds(Tensor.ones((2,)), [1, 1], "float32")
    x.data -= 1
    holds(x, X - 1)
    assert X[0, 0] == 1


def test_depends_on_lists_the_operands():
    x = Tensor(X)
    y = x * 2
    assert y.depends_on[0] is x and y.depends_on[1].data == 2 and y.grad_fn is None and x.depends_on == []
    assert x.add_depends_on([y]) is None and x.depends_on == [y] and Tensor(1).depends_on == []
    for call in (lambda: x.add_depends_on([1]), lambda: Tensor(1, [X])):
        with pytest.raises(TypeError):
            call()


def test_backward_sends_accumulated_gradients_on():
    a = Tensor([1.0, 2.0, 3.0], requires_grad=True)
    b = a * a
    c = b * 2
    c.backward()
    assert [t.grad.tolist() for t in (c, b, a)] == [[1, 1, 1], [2, 2, 2], [4, 8, 12]] and a.grad.dtype == "float32"
    c.backward()
    assert [t.grad.tolist() for t in (b, a)] == [[4, 4, 4], [12, 24, 36]]
    assert a.zero_grad() is b.one_grad() is None and (a.grad.tolist(), b.grad.tolist()) == ([0, 0, 0], [1, 1, 1])
    with pytest.raises(ValueError):
        a.backward()


def test_user_defined_operation():
    u = Tensor([1.0, 2.0], requires_grad=True)
    v = Tensor(u.data * 3, depends_on=[u], requires_grad=True)

    def rule():
        u.grad += 3 * v.grad

    v.grad_fn = rule
    v.backward()
    holds(u.grad, [3, 3])


def test_consumers_run_before_producers_in_a_long_diamond():
    a = Tensor(1.0, requires_grad=True)
    shared = deep = a * 2
    for _ in range(1100):
        deep = -deep
    (shared + deep).backward()
    assert a.grad == 4


def test_max_and_its_ties():
    x, ties = Tensor(X), Tensor([1, 4, 4], requires_grad=True)
    holds(x.max(1), [5, 6])
    holds(x.max(keepdims=True), [[6]])
    holds(x.argmax(), 5, "int64")
    ties.max().backward()
    holds(ties.grad, [0, 1, 1])


def test_bad_shapes_are_value_errors():
    for call in (lambda: Tensor(X).squeeze(0), lambda: Tensor(X).view(4), lambda: Tensor(X) + Tensor(X.T)):
        with pytest.raises(ValueError):
            call()


def test_fillers_return_none_and_leave_the_gradient():
    rushlight.manual_seed(0)
    w, i = Tensor.ones(9999, requires_grad=True), Tensor(np.zeros(9999, int))
    y = w * w
    assert (w.zero_(), w.data.max(), w.one_(), w.data.min(), w.fill_(3), w.data[0]) == (None, 0, None, 1, None, 3)
    assert w.uniform_(2, 3) is i.normal_(5, 2) is None and (w.dtype, i.dtype) == ("float32", "float64")
    np.testing.assert_allclose([w.data.min(), w.data.max(), i.data.mean(), i.data.std()], [2, 3, 5, 2], atol=0.06)
    y.backward()
    assert set(w.grad) == {2}


def test_narrow_dtypes_act_as_in_numpy():
    pixels = np.uint8([64, 128])
    holds(Tensor(pixels) / 256, pixels / 256, np.float64)
    holds(-512 / Tensor(pixels), -512 / pixels, np.float64)
    holds(Tensor(pixels) + 1, pixels + 1, np.uint8)
    holds(Tensor([False, True, True]).argmax(), 1, np.int64)
