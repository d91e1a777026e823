import pytest

import rushlight as rl
from tests.harness import Case, assert_matches_pytorch


def stepping(t, **options):
    weight = t.ones(3, requires_grad=True)
    return weight, t.optim.SGD([weight], 0.1), t.amp.GradScaler("cpu", **options)


def train(t, enabled):
    weight, optimizer, scaler = stepping(t, init_scale=8.0, growth_interval=2, enabled=enabled)
    seen = []
    for step, factor in enumerate([1.0, 2.0, float("inf") if enabled else 1.0, 3.0]):
        optimizer.zero_grad()
        scaler.scale((weight * weight).sum() * factor).backward()
        if step == 1:
            scaler.unscale_(optimizer)
            t.nn.utils.clip_grad_norm_([weight], 1.0)
        scaler.step(optimizer)
        scaler.update()
        seen.append((weight.detach().clone(), scaler.get_scale(), scaler.state_dict()))
    return seen, scaler.is_enabled()


def settings(t):
    first, second = t.GradScaler("cpu"), t.cpu.amp.GradScaler(4.0)
    scaled = first.scale([t.tensor(0.5).half(), (t.tensor([0.25]),)])
    first.set_growth_factor(3.0), first.set_backoff_factor(0.25), first.set_growth_interval(7), first.update(16.0)
    second.load_state_dict(first.state_dict())
    return (
        scaled,
        second.get_scale(),
        second.get_growth_factor(),
        second.get_backoff_factor(),
        second.get_growth_interval(),
    )


def twice(t, method):
    weight, optimizer, scaler = stepping(t)
    scaler.scale(weight.sum()).backward()
    getattr(scaler, method)(optimizer)
    getattr(scaler, method)(optimizer)


def unscaled_loss(t, method):
    weight, optimizer, scaler = stepping(t)
    weight.sum().backward()
    getattr(scaler, method)(optimizer)


CASES = {
    "grows-skips-and-shrinks": Case(lambda t: train(t, True)),
    "disabled": Case(lambda t: train(t, False)),
    "settings": Case(settings),
    "unscale-twice": Case(lambda t: twice(t, "unscale_"), raises=RuntimeError),
    "step-twice": Case(lambda t: twice(t, "step"), raises=RuntimeError),
    "step-without-scale": Case(lambda t: unscaled_loss(t, "step"), raises=AssertionError),
    "unscale-without-scale": Case(lambda t: unscaled_loss(t, "unscale_"), raises=AssertionError),
    "update-first": Case(lambda t: t.GradScaler("cpu").update(), raises=AssertionError),
    "empty-state": Case(lambda t: t.GradScaler("cpu").load_state_dict({}), raises=RuntimeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])


def test_scaler_without_an_accelerator_warns_and_is_off():
    with pytest.warns(UserWarning, match="not available"):
        assert not rl.cuda.amp.GradScaler().is_enabled()
