"""The harness must fail when rushlight and PyTorch differ in any way that it claims to see."""

import pytest
import torch

from tests.harness import Case, assert_matches_pytorch, floats, ints


def either(theirs, ours):
    return lambda t, x: (theirs if t is torch else ours)(x)


WRONG = {
    "value": Case(either(lambda x: x * 1.0, lambda x: x * 1.001), floats(3, grad=False)),
    "integer": Case(either(lambda x: x, lambda x: x + 1), ints(3)),
    "shape": Case(either(lambda x: x, lambda x: x[None]), floats(3)),
    "dtype": Case(either(lambda x: x, lambda x: x.double()), floats(3)),
    "requires-grad": Case(either(lambda x: x, lambda x: x.detach()), floats(3)),
    "gradient": Case(either(lambda x: x * x, lambda x: x * x.detach()), floats(3)),
    "second-gradient": Case(either(lambda x: x * x, lambda x: (2 * x - x.detach()) * x.detach()), floats(3), order=2),
    "mutated-input": Case(either(lambda x: x + 1, lambda x: x.add_(1)), floats(3)),
    "strides": Case(either(lambda x: x.t(), lambda x: x.t().contiguous()), floats(2, 3), strides=True),
    "python-number": Case(either(lambda x: True, lambda x: 1), floats(1)),
    "no-error": Case(either(lambda x: x[9], lambda x: x[0]), floats(3), raises=IndexError),
    "oracle-has-no-error": Case(either(lambda x: x[0], lambda x: x[9]), floats(3), raises=IndexError),
}


@pytest.mark.parametrize("name", WRONG)
def test_notices(name):
    with pytest.raises(AssertionError):
        assert_matches_pytorch(WRONG[name])
