import pickle

import pytest
import torch

import rushlight
from tests.distributions.families import package
from tests.distributions.test_families import attempt
from tests.harness import TIERS, Case, assert_matches_pytorch, floats

PLAIN = ["Abs", "CorrCholesky", "Exp", "LowerCholesky", "PositiveDefinite", "Sigmoid", "Softmax", "Softplus"]
PLAIN += ["StickBreaking", "Tanh"]

TRANSFORMS = {
    **{f"{name}Transform": lambda d, w, name=name: getattr(d, f"{name}Transform")() for name in PLAIN},
    "AffineTransform": lambda d, w: d.AffineTransform(w, -w),
    "AffineTransform-numbers": lambda d, w: d.AffineTransform(1, -2.5, event_dim=1),
    "PowerTransform": lambda d, w: d.PowerTransform(w),
    "CumulativeDistributionTransform": lambda d, w: d.CumulativeDistributionTransform(d.Normal(w, 2)),
    "ComposeTransform": lambda d, w: d.ComposeTransform([d.AffineTransform(w, 2), d.StickBreakingTransform()]),
    "ComposeTransform-inverse": lambda d, w: d.ComposeTransform([d.ExpTransform(), d.AffineTransform(0, w)]).inv,
    "IndependentTransform": lambda d, w: d.IndependentTransform(d.ExpTransform(), 2),
    "ReshapeTransform": lambda d, w: d.ReshapeTransform((3, 3), (9,)),
    "CatTransform": lambda d, w: d.CatTransform([d.ExpTransform(), d.TanhTransform()], -1, [1, 2]),
    "CatTransform-events": lambda d, w: d.CatTransform([d.ExpTransform(), d.AffineTransform(0, 2, 1)], -1, [1, 2]),
    "StackTransform": lambda d, w: d.StackTransform([d.ExpTransform(), d.SigmoidTransform()]),
    "identity_transform": lambda d, w: d.identity_transform,
    "inverse": lambda d, w: d.ExpTransform().inv,
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_matches_pytorch(name):
    def fn(t, x, w):
        made = TRANSFORMS[name](package(t), w)
        y, cached = made(x), made.with_cache()
        return {
            "values": [y, made.inv(y), cached.inv(cached(x)), attempt(lambda: made.log_abs_det_jacobian(x, y))],
            "inverse": attempt(lambda: made.inv.log_abs_det_jacobian(y, x)),
            "shapes": [made.forward_shape(x.shape), made.inverse_shape(y.shape)],
            "sets": [[type(ends).__name__, ends.event_dim] for ends in (made.domain, made.codomain)],
            "facts": [made.bijective, attempt(lambda: made.sign), made.inv.inv is made, repr(made)],
            "equal": [made == made, made == made.inv, made != package(t).AbsTransform()],
        }

    inputs = [floats(*shape, low=0.2, dtype="float64") for shape in ((2, 3, 3), (3,))]
    assert_matches_pytorch(Case(fn, *inputs), TIERS[:1])


def test_every_transform_is_tested():
    assert set(torch.distributions.transforms.__all__) - TRANSFORMS.keys() == {"Transform"}


@pytest.mark.parametrize("t", [rushlight, torch], ids=["rushlight", "torch"])
def test_a_users_cached_transform_inverts_its_own_output_exactly(t):
    d = package(t)

    class Squash(d.Transform):
        domain, codomain, bijective = d.constraints.real, d.constraints.interval(-1.0, 1.0), True

        def _call(self, x):
            return x.tanh()

    squash, x = Squash(cache_size=1), t.tensor([30.0])
    assert squash.inv(squash(x)) is x
    with pytest.raises(NotImplementedError):
        squash.inv(t.tensor([0.5]))
    with pytest.raises(ValueError):
        Squash(cache_size=2)


def test_a_transform_can_be_pickled_while_its_inverse_lives():
    made = package(rushlight).AffineTransform(1, 2)
    inverse = made.inv
    assert pickle.loads(pickle.dumps(inverse)) == inverse


@pytest.mark.parametrize("name", ["CatTransform", "StackTransform"])
def test_pieces_must_fill_the_dimension(name):
    def fn(t):
        return getattr(package(t), name)([package(t).ExpTransform()] * 2, -1)(t.ones(3))

    assert_matches_pytorch(Case(fn, raises=AssertionError), TIERS[:1])
