"""Builds cases that run several elementwise functions in one program."""

import operator
from math import inf, nan

from tests.harness import Case, exactly

EDGES = [-inf, -2.5, -1.0, -0.5, -0.0, 0.0, 0.5, 1.0, 2.0, inf, nan]


def each(names, *inputs, **options):
    """Apply every named function to its own copy of the inputs, so that one's NaN gradient cannot hide another's."""
    functions, count = names.split(), len(inputs)

    def apply(t, *tensors):
        return {
            name: operator.attrgetter(name)(t)(*tensors[count * index : count * (index + 1)])
            for index, name in enumerate(functions)
        }

    return Case(apply, *inputs * len(functions), **options)


def every_pair(numbers, dtype="float32", grad=None):
    """Return two inputs that set each of the numbers against each."""
    first, second = [x for x in numbers for _ in numbers], list(numbers) * len(numbers)
    return exactly(first, dtype, grad), exactly(second, dtype, grad)
