import threading

import pytest

import rushlight as rl
from tests.harness import Case, assert_matches_pytorch, floats


def state(t):
    return t.is_autocast_enabled("cpu"), t.get_autocast_dtype("cpu"), t.is_autocast_cache_enabled()


def nested(t):
    seen = [state(t)]
    with t.autocast("cpu", dtype=t.float16, cache_enabled=False):
        seen.append(state(t))
        with t.amp.autocast("cpu", enabled=False):
            seen.append(state(t))
        with t.cpu.amp.autocast():
            seen.append((*state(t), t.is_autocast_cpu_enabled(), t.get_autocast_cpu_dtype(), t.is_autocast_enabled()))
    return seen, state(t), t.get_autocast_gpu_dtype(), t.amp.is_autocast_available("meta")


def switched(t):
    t.set_autocast_dtype("cpu", t.float16)
    t.set_autocast_enabled("cpu", True)
    seen = (t.ones(1, 1) @ t.ones(1, 1)).dtype
    t.set_autocast_enabled("cpu", False)
    t.set_autocast_dtype("cpu", t.bfloat16)
    return seen, state(t), t.clear_autocast_cache()


def narrowed_and_widened(t, x, w):
    @t.autocast("cpu")
    def forward():
        product = t.nn.functional.linear(x, w)
        return product.dtype, t.nn.functional.mse_loss(product, x).dtype, (x.double() @ w.double()).dtype

    return forward(), (x @ w).dtype


def custom(t, x, cast_inputs):
    seen = []

    class Square(t.autograd.Function):
        @staticmethod
        @t.amp.custom_fwd(device_type="cpu", cast_inputs=cast_inputs)
        def forward(ctx, x):
            seen.append((x.dtype, state(t)))
            return x @ x

        @staticmethod
        @t.amp.custom_bwd(device_type="cpu")
        def backward(ctx, grad):
            seen.append(state(t))
            return grad

    with t.autocast("cpu"):
        y = Square.apply(x.bfloat16())
    y.sum().backward()
    return seen, y.dtype


CASES = {
    "nested": Case(nested),
    "switched": Case(switched),
    "narrowed-and-widened": Case(narrowed_and_widened, floats(2, 2), floats(2, 2)),
    "custom-keeps-autocast": Case(lambda t, x: custom(t, x, None), floats(2, 2)),
    "custom-casts": Case(lambda t, x: custom(t, x, t.float32), floats(2, 2)),
    "device-object": Case(lambda t: t.autocast(t.device("cpu")), raises=ValueError),
    "meta": Case(lambda t: t.autocast("meta"), raises=RuntimeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])


@pytest.mark.parametrize("make", [lambda: rl.cuda.amp.autocast(), lambda: rl.autocast("cpu", dtype=rl.float32)])
def test_autocast_that_cannot_apply_warns_and_is_off(make):
    with pytest.warns(UserWarning, match="Disabling autocast"), make():
        assert not rl.is_autocast_enabled("cpu") and not rl.is_autocast_enabled("cuda")


def test_autocast_is_per_thread():
    seen = []
    with rl.autocast("cpu", dtype=rl.float16):
        other = threading.Thread(target=lambda: seen.append(state(rl)))
        other.start()
        other.join()
    assert seen == [(False, rl.bfloat16, True)]


@pytest.mark.parametrize("name", ["custom_fwd", "custom_bwd"])
def test_decorators_need_the_device_type_as_a_string(name):
    assert_matches_pytorch(Case(lambda t: getattr(t.amp, name)(device_type=t.device("cpu")), raises=ValueError))
