import warnings

import pytest
import torch

import rushlight
from tests.distributions.families import FAMILIES, TRIGAMMA, package, unit
from tests.harness import TIERS, Case, assert_matches_pytorch

PAIRS = [(p.__name__, q.__name__) for p, q in torch.distributions.kl._KL_REGISTRY]
PAIRS = [pair for pair in PAIRS if pair[0] not in ("ExponentialFamily", "TransformedDistribution")]
PAIRS += [(name, name) for name in ("Chi2", "InverseGamma", "LogNormal")]

# Ranges that lie inside the other's support in some columns and not in others.
INNER = {"Uniform": lambda d, a, b: d.Uniform(a * a.new_tensor([-1, 0.5, 1]), a + b / 2)}
OUTER = {
    "MultivariateNormal": FAMILIES["MultivariateNormal-factor"],
    "Uniform": lambda d, a, b: d.Uniform(a - 0.55, b + 0.6),
    "Pareto": lambda d, a, b: d.Pareto(0.7 * a, 2 + b),
}


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_matches_pytorch(first, second):
    def fn(t, a, b):
        d = package(t)
        divergence = d.kl_divergence((FAMILIES | INNER)[first](d, a, b), (FAMILIES | OUTER)[second](d, b, a))
        return divergence if divergence.isfinite().all() else divergence.detach()

    looser = TRIGAMMA if first in ("Beta", "Gamma") else None
    assert_matches_pytorch(Case(fn, unit(), unit(), looser=looser), TIERS if first == second == "Normal" else TIERS[:1])


def test_wisharts_match_an_average_over_pytorchs_samples():
    """PyTorch's own formula disagrees with that average, so it is no oracle here."""

    def pair(t):
        a, b = [unit().build(t, position).detach() for position in range(2)]
        return FAMILIES["Wishart"](package(t), a, b), FAMILIES["Wishart"](package(t), b, a)

    torch.manual_seed(0)
    p, q = pair(torch)
    with warnings.catch_warnings(action="ignore"):
        samples = p.sample((10_000,))
    average = (p.log_prob(samples) - q.log_prob(samples)).mean(0).tolist()
    assert package(rushlight).kl_divergence(*pair(rushlight)).tolist() == pytest.approx(average, rel=0.05)


def test_gradient_for_wisharts_matches_finite_differences():
    d, scale = package(rushlight), rushlight.eye(2, dtype=rushlight.float64)
    df = scale.new_tensor([4, 4 - 1e-5, 4 + 1e-5]).requires_grad_()
    divergence = d.kl_divergence(d.Wishart(df, scale), d.Wishart(5, 2 * scale))
    divergence[0].backward()
    assert df.grad[0].item() == pytest.approx((divergence[2] - divergence[1]).item() / 2e-5)


def test_impossible_outcomes_add_nothing_or_infinity():
    def fn(t):
        d, p, q = package(t), t.tensor([[0, 1.0], [0.5, 0.5], [0, 1]]), t.tensor([[0.5, 0.5], [0, 1.0], [0, 1]])
        return d.kl_divergence(d.Categorical(p), d.Categorical(q)), d.kl_divergence(d.Bernoulli(p), d.Bernoulli(q))

    assert_matches_pytorch(Case(fn), TIERS[:1])


@pytest.mark.parametrize("t", [rushlight, torch], ids=["rushlight", "torch"])
def test_the_most_specific_rule_is_used(t):
    d = package(t)

    class Special(d.Normal):
        pass

    plain, special = d.Normal(0.0, 1.0), Special(0.0, 1.0)
    assert d.kl_divergence(special, plain) == 0
    d.register_kl(Special, d.Normal)(lambda p, q: "first")
    d.register_kl(d.Normal, Special)(lambda p, q: "second")
    assert (d.kl_divergence(special, plain), d.kl_divergence(plain, special)) == ("first", "second")
    with pytest.warns(RuntimeWarning, match="Ambiguous"):
        assert d.kl_divergence(special, special) == "first"
    with pytest.raises(NotImplementedError):
        d.kl_divergence(plain, d.Cauchy(0.0, 1.0))
