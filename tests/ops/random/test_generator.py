import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import jax
import pytest
import torch

import rushlight
import rushlight.random
from tests.harness import TIERS, Case, assert_matches_pytorch


def states(t):
    found = [t.manual_seed(2**40 + 1).get_state()]
    for draw in (lambda: t.rand(624), lambda: t.rand(3), lambda: t.randn(2), lambda: t.randperm(700)):
        draw()
        found.append(t.get_rng_state())
    return found


def separate(t):
    own = t.Generator()
    first = [own.initial_seed(), t.rand(2, generator=own), own.manual_seed(-1).initial_seed(), own.device]
    twins = [own.clone_state(), copy.deepcopy(own), pickle.loads(pickle.dumps(own)), own]
    return first, [t.randn(3, generator=twin) for twin in twins], t.rand(2), t.initial_seed()


def forked(t):
    with t.random.fork_rng():
        inside = t.rand(3)
    with t.random.fork_rng(devices=[], enabled=False):
        kept = t.rand(3)
    return inside, kept, t.rand(3)


CASES = {
    "state-bytes": Case(states),
    "separate-generators": Case(separate),
    "fork": Case(forked),
    "meta-draws-nothing": Case(
        lambda t: ([x.shape for x in (t.randn(20, device="meta").uniform_(), t.randperm(3, device="meta"))], t.rand(1))
    ),
    "seed-too-large": Case(lambda t: t.manual_seed(2**64), raises=ValueError),
    "fractional-seed": Case(lambda t: t.Generator().manual_seed(1.5), raises=RuntimeError),
    "short-state": Case(lambda t: t.set_rng_state(t.get_rng_state()[:3]), raises=RuntimeError),
    "blank-state": Case(lambda t: t.set_rng_state(t.get_rng_state() * 0), raises=RuntimeError),
    "state-of-floats": Case(lambda t: t.set_rng_state(t.get_rng_state().float()), raises=TypeError),
    "cpu-has-no-offset": Case(lambda t: t.Generator().get_offset(), raises=RuntimeError),
    "not-a-generator": Case(lambda t: t.rand(1, generator=3), raises=TypeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name], TIERS[:1])


@pytest.mark.parametrize(("saver", "loader"), [(rushlight, torch), (torch, rushlight)], ids=["to", "from"])
@pytest.mark.parametrize("drawn", [0, 3, 700])
def test_a_stream_continues_in_the_other_library(saver, loader, drawn):
    saver.manual_seed(7)
    saver.randn(drawn)
    loader.set_rng_state(loader.tensor(saver.get_rng_state().numpy()))
    assert loader.initial_seed() == 7
    assert loader.randn(2).tolist() + loader.rand(700).tolist() == saver.randn(2).tolist() + saver.rand(700).tolist()


def test_uniform_numbers_have_pytorchs_very_bits():
    mine, theirs = [t.empty(5000).uniform_(-0.037, 0.11, generator=t.Generator()).tolist() for t in (rushlight, torch)]
    assert mine == theirs


def test_seed_picks_a_new_seed_and_reports_it():
    chosen = rushlight.seed()
    assert rushlight.initial_seed() == chosen != rushlight.seed()


def test_threads_share_out_the_stream_in_whole_draws():
    def rows(map):
        rushlight.manual_seed(0)
        return sorted(map(lambda _: rushlight.randn(1001).tolist(), range(40)))

    with ThreadPoolExecutor(4) as pool:
        assert rows(pool.map) == rows(map)


def test_a_draw_that_jit_would_freeze_is_refused():
    def noisy(x):
        return x * rushlight.rand(()).item()

    with pytest.raises(RuntimeError, match="same numbers on every call"):
        jax.jit(noisy)(1.0)
    assert jax.grad(noisy)(1.0) != jax.grad(noisy)(1.0)
