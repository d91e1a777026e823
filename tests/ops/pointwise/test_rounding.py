import pytest

from tests.harness import Case, assert_matches_pytorch, exactly, floats, ints
from tests.ops.pointwise.cases import EDGES, each, every_pair

CASES = {
    "edges": each("abs sign signbit floor ceil trunc round frac", exactly([*EDGES, 1.5, 2.5])),
    "sgn-edges": each("sgn", exactly(EDGES, grad=False)),
    "integers": each("abs sign sgn signbit floor ceil trunc round", ints(5, dtype="int8")),
    "complex": each("abs sgn", exactly([1 + 2j, -3j, -0.5], "complex64"), order=2),
    "complex-zero": each("abs sgn", exactly([0j], "complex64")),
    "squared-magnitude": Case(lambda t, z: abs(z) ** 2, exactly([1 + 2j], "complex64")),
    "abs-in-place-on-complex": Case(lambda t, z: z.abs_(), floats(2, dtype="complex64"), raises=RuntimeError),
    "decimals": Case(lambda t, x: (x.round(decimals=2), x.round(decimals=-1)), floats(5, low=-99, high=99)),
    "cast-to-bytes-wraps": Case(lambda t, x: x.to(t.uint8), exactly([-1.0, 300.0, 2.9])),
    "copysign": Case(lambda t, x, y: x.copysign(y), *every_pair([-2.0, -0.0, 0.0, 3.0])),
    "heaviside": Case(lambda t, x: x.heaviside(t.tensor(0.25)), exactly(EDGES, grad=False)),
    "heaviside-dtypes": Case(lambda t, x: x.heaviside(x.float()), ints(2), raises=RuntimeError),
    "nextafter": Case(lambda t, x, y: (x.nextafter(y) - x) * 2**10, *every_pair([-1, 1, 3], "bfloat16", grad=False)),
    "ldexp": Case(lambda t, x, y, n: (x.ldexp(y), x.detach().ldexp(n), n.ldexp(n)), floats(3), floats(3), ints(3)),
    "ldexp-far": Case(lambda t, x, n: x.ldexp(n), exactly([1e-30], grad=False), exactly([200], "int32")),
    "frexp": Case(lambda t, x: (x.frexp().mantissa, t.frexp(x).exponent), exactly([-6.0, 0.0, 0.3, 1.0, 1e20])),
    "frexp-of-ints": Case(lambda t, x: x.frexp(), ints(2), raises=RuntimeError),
    "abs-in-place-on-expanded": Case(lambda t, x: x.expand(3).abs_(), floats(1), raises=RuntimeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
