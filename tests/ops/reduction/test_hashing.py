import pytest

from tests.harness import Case, assert_matches_pytorch, floats, ints

CASES = {
    "hash": Case(
        lambda t, x, n: (t.hash_tensor(x), n.hash_tensor(1, keepdim=True)),
        floats(4, grad=False),
        ints(2, 3, dtype="int8"),
    ),
    "unknown-mode": Case(lambda t, x: x.hash_tensor(mode=1), ints(2), raises=RuntimeError),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
