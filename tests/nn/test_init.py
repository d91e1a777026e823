import pytest

from tests.harness import Case, assert_matches_pytorch


def filled(name, shape, *arguments, raises=None, **keywords):
    """The draw that follows shows that the same amount of the random stream was used."""

    def fill(t):
        return getattr(t.nn.init, name)(t.nn.Parameter(t.empty(shape)), *arguments, **keywords), t.rand(1)

    return Case(fill, raises=raises)


CASES = {
    "uniform": filled("uniform_", (3, 2), -1, 3),
    "normal": filled("normal_", (5, 4), 1, 0.5),
    "constant": filled("constant_", (2,), 0.3),
    "ones": filled("ones_", (2,)),
    "zeros": filled("zeros_", (2,)),
    "eye": filled("eye_", (2, 3)),
    "dirac": filled("dirac_", (6, 2, 3, 2), groups=2),
    "trunc-normal-wide": filled("trunc_normal_", (40,), 0.2, 1.5),
    "trunc-normal-narrow": filled("trunc_normal_", (20,), 0.0, 1.0, -0.38, 0.38),
    "trunc-normal-tail": filled("trunc_normal_", (20,), 0.5, 2.0, 3.0, 9.0),
    "xavier-uniform": filled("xavier_uniform_", (3, 2, 2), 2.0),
    "xavier-normal": filled("xavier_normal_", (3, 2, 2)),
    "kaiming-uniform": filled("kaiming_uniform_", (3, 2, 2), 5**0.5),
    "kaiming-normal": filled("kaiming_normal_", (3, 2, 2), mode="fan_out", nonlinearity="relu"),
    "orthogonal-tall": filled("orthogonal_", (5, 3), 2),
    "orthogonal-wide": filled("orthogonal_", (2, 3, 2)),
    "sparse": filled("sparse_", (5, 3), 0.3),
    "gains": Case(lambda t: [t.nn.init.calculate_gain(name) for name in ("conv2d", "tanh", "selu", "leaky_relu")]),
    "unknown-gain": Case(lambda t: t.nn.init.calculate_gain("gelu"), raises=ValueError),
    "fan-of-a-vector": filled("xavier_normal_", (3,), raises=ValueError),
    "unknown-mode": filled("kaiming_normal_", (3, 2), mode="both", raises=ValueError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])


def test_old_names_warn():
    with pytest.warns(FutureWarning, match="use xavier_uniform_"):
        assert_matches_pytorch(filled("xavier_uniform", (3, 2, 2), 2.0))
