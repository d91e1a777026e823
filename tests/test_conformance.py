"""A seeded slice of `make conformance`, and tests that its comparisons fail when they should."""

import pytest

import rushlight
from conformance import large, modules, ops, optimizers, page, sweep
from conformance.gaps import GAPS
from conformance.tables import TABLE_OF
from tests.harness import TIERS, on_tier

SLICE = sweep.Options(dtype=["float32", "int64"], most=1)
GAP_DTYPES = {
    "grid_sampler_2d": "bfloat16",
    "ldexp": "bfloat16",
    "pca_lowrank": "complex64",
    "special.bessel_j0": "float64",
    "svd_lowrank": "complex64",
}


def outcome_of(name, options=SLICE, tier=TIERS[0]):
    table = TABLE_OF[name]
    with on_tier(tier):
        return sweep.outcome_of(table.checks_of(table.ENTRIES[name], options))


def some(table, count, seed):
    return sweep.drawn(sorted(table.ENTRIES.keys() - GAPS.keys()), count, seed)


@pytest.mark.parametrize("name", [*some(ops, 50, 0), *some(modules, 8, 0), *some(optimizers, 3, 0)])
def test_entry_agrees(name):
    outcome = outcome_of(name)
    assert outcome.samples and not outcome.failures


@pytest.mark.parametrize("name", some(ops, 8, 1))
def test_entry_agrees_when_compiled(name):
    outcome = outcome_of(name, tier=TIERS[1])
    assert outcome.samples and not outcome.failures


@pytest.mark.sweep
@pytest.mark.parametrize("name", [pytest.param(name, marks=pytest.mark.xfail(reason=GAPS[name])) for name in GAPS])
def test_known_gap(name):
    assert not outcome_of(name, sweep.Options([GAP_DTYPES.get(name, "float16")])).failures


def _off_by_a_thousandth(x, exp=rushlight.exp):
    return exp(x) * 1.001


def _without_gradient(x, exp=rushlight.exp):
    return exp(x).detach() + 0 * x


def _one_index_repeated(*arguments, argsort=rushlight.argsort, **keywords):
    return argsort(*arguments, **keywords) * 0


@pytest.mark.parametrize(
    ("name", "wrong"), [("exp", _off_by_a_thousandth), ("exp", _without_gradient), ("argsort", _one_index_repeated)]
)
def test_a_wrong_op_fails(monkeypatch, name, wrong):
    monkeypatch.setattr(rushlight, name, wrong)
    failures = outcome_of(name, sweep.Options(dtype=["float32"], most=6)).failures
    assert failures and all("differ" in message for _, message in failures)


def test_page_counts_failures_and_the_float64_rule():
    outcomes = {name: sweep.Outcome(samples=1) for name in TABLE_OF}
    outcomes |= {"Adam": sweep.Outcome(2, 0, [("sample a", "it broke")]), "exp": sweep.Outcome(5, 3)}
    text = page.render(outcomes)
    assert "| Optimizers | 14 | 13 | 92.9% | 0 | 15 |" in text
    assert "**`Adam`**: 1 of 2 samples." in text and "sample a: it broke" in text and "`exp` (3)" in text


@pytest.mark.parametrize("seed", range(12))
def test_large_random_program_agrees(seed):
    large.check(seed)
