from math import inf

import pytest

from tests.harness import Case, assert_matches_pytorch, exactly, floats, ints

CASES = {
    "orders": Case(lambda t, x: [t.norm(x, p, 1) for p in ("fro", 0, 1, 2.5, -1, inf, -inf)], floats(2, 3)),
    "zero-has-zero-gradient": Case(
        lambda t, x: [x.norm(p, -1, True) for p in (2, 1, 3, 0.5, inf)], exactly([[0, 0], [0, -2]])
    ),
    "complex": Case(lambda t, x: (x.norm(), x.norm(3, dtype=t.complex128)), floats(3, dtype="complex64"), order=2),
    "nuclear": Case(lambda t, x: (x[0].norm("nuc"), t.norm(x, "nuc", (2, 0), True)), floats(2, 3, 2)),
    "by-name": Case(
        lambda t, x: (t.frobenius_norm(x, (0, 2), True), t.nuclear_norm(x[0], True), t.nuclear_norm(x, (0, 1))),
        floats(2, 3, 2),
    ),
    "except-dim": Case(
        lambda t, x: [t.norm_except_dim(x[0]), *[t.norm_except_dim(x, 1, dim) for dim in (0, 1, -1)]], floats(2, 3)
    ),
    "integers": Case(lambda t, x: x.norm(), ints(3), raises=RuntimeError),
    "narrower-dtype": Case(lambda t, x: x.norm(dtype=t.float16), floats(3), raises=RuntimeError),
    "largest-of-nothing": Case(lambda t, x: x.norm(inf), floats(0), raises=RuntimeError),
    "dist": Case(lambda t, x, y: (t.dist(x, y), x.dist(y, 1), x.dist(x)), floats(2, 3), floats(3)),
    "renorm": Case(
        lambda t, x: (t.renorm(x, 2, 0, 1.5), x.clone().renorm_(1, -1, 2.0)), exactly([[0, 0], [1, 0.5], [3, -4]])
    ),
    "renorm-of-a-vector": Case(lambda t, x: x.renorm(2, 0, 1), floats(3), raises=RuntimeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
