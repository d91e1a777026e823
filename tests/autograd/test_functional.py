import pytest

from tests.harness import Case, assert_matches_pytorch, floats, tensors_in


def pair(x, y):
    return (x * y.sum()).sin(), (x**2).sum() * y


def scalar(x, y):
    return (x**3).sum() * y.exp().sum()


def first_only(x, y):
    return x * 2


def jacobians(t, x, y, **options):
    return t.autograd.functional.jacobian(pair, (x, y), **options), t.autograd.functional.hessian(
        scalar, (x, y), **{name.replace("strategy", "outer_jacobian_strategy"): item for name, item in options.items()}
    )


def products(t, x, y, **options):
    f, v = t.autograd.functional, (x.cos(), y * 2)
    return [product(pair, (x, y), v, **options) for product in (f.vjp, f.jvp)] + [
        product(scalar, (x, y), v, **options) for product in (f.hvp, f.vhp)
    ]


X, Y = floats(2, 2), floats(2)
CASES = {
    "products": Case(products, X, Y),
    "products-with-graph": Case(lambda t, x, y: products(t, x, y, create_graph=True), X, Y),
    "jacobians": Case(jacobians, X, Y),
    "jacobians-with-graph": Case(lambda t, x, y: jacobians(t, x, y, create_graph=True), X, Y),
    "jacobians-vectorized": Case(lambda t, x, y: jacobians(t, x, y, create_graph=True, vectorize=True), X, Y),
    "jacobians-forward": Case(
        lambda t, x, y: [
            block.detach()
            for block in tensors_in(t, jacobians(t, x.detach(), y.detach(), vectorize=True, strategy="forward-mode"))
        ],
        X,
        Y,
    ),
    "unused-input": Case(lambda t, x, y: t.autograd.functional.jacobian(first_only, (x, y)), X, Y),
    "no-vector": Case(lambda t, x: t.autograd.functional.vjp(lambda x: x.exp().sum(), x), X),
    "strict": Case(
        lambda t, x, y: t.autograd.functional.jacobian(first_only, (x, y), strict=True), X, Y, raises=RuntimeError
    ),
    "vector-of-another-shape": Case(lambda t, x, y: t.autograd.functional.vjp(t.exp, x, y), X, Y, raises=RuntimeError),
    "hessian-of-a-vector": Case(lambda t, x: t.autograd.functional.hessian(t.exp, x), X, raises=RuntimeError),
    "complex-output": Case(lambda t, x: t.autograd.functional.jacobian(lambda x: x * 1j, x), X, raises=RuntimeError),
    "list-of-inputs": Case(lambda t, x: t.autograd.functional.jacobian(t.exp, [x]), X, raises=TypeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
