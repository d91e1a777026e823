import math

import pytest

from tests.harness import Case, assert_matches_pytorch, exactly, floats

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

GRADS = floats(2, 3, grad=False), floats(4, grad=False)
NAN = exactly([math.nan, 1.0], grad=False)


def clipped(name, *arguments, inputs=GRADS, raises=None):
    def observe(t, *grads):
        parameters = [t.zeros_like(grad) for grad in grads]
        for parameter, grad in zip(parameters, grads, strict=True):
            parameter.grad = grad
        return getattr(t.nn.utils, name)([*parameters, t.ones(1)], *[a(t) if callable(a) else a for a in arguments])

    return Case(observe, *inputs, raises=raises)


CASES = {
    **{f"order-{order}": clipped("clip_grad_norm_", 0.5, order) for order in (2, 1.5, "inf")},
    "within-the-limit": clipped("clip_grad_norm", 100),
    "mixed-dtypes": clipped(
        "clip_grad_norm_", 1, inputs=[floats(2, dtype=d, grad=False) for d in ("float32", "complex64")]
    ),
    "no-gradients": clipped("clip_grad_norm_", 1, inputs=()),
    "nan-spreads": clipped("clip_grad_norm_", 1, inputs=(NAN, *GRADS)),
    "nan-refused": clipped("clip_grad_norm_", 1, 2, True, inputs=(NAN,), raises=RuntimeError),
    "given-norm": clipped("clip_grads_with_norm_", 1, lambda t: t.tensor(4.0)),
    "value": clipped("clip_grad_value_", 0.5),
    "total-norms": Case(lambda t, *xs: [t.nn.utils.get_total_norm(xs, p) for p in (0, 1, -math.inf)], *GRADS),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
