from collections import OrderedDict, defaultdict, deque, namedtuple

import pytest
import torch.utils._pytree as theirs

import rushlight.utils._pytree as ours

Point = namedtuple("Point", "x y")
NEST = {"b": [1, (2, None)], "a": Point(OrderedDict(k=3), deque([4], 2)), "c": defaultdict(list, z="text")}


def observe(pytree):
    leaves, spec = pytree.tree_flatten(NEST)
    return [
        (leaves, spec.num_leaves, spec == pytree.tree_structure(NEST), pytree.tree_unflatten(range(6), spec)),
        pytree.tree_leaves(NEST, lambda node: isinstance(node, list)),
        pytree.tree_map_only(int, str, NEST),
        pytree.tree_map(lambda x, y: (x, y), {"a": 1, "b": 2}, {"b": [3], "a": 4}),
    ]


def test_matches_pytorch():
    assert repr(observe(ours)) == repr(observe(theirs))


def test_registered_class_is_a_container():
    class Box(list): ...

    assert ours.tree_leaves(Box([1])) == [[1]]
    ours.register_pytree_node(Box, lambda box: (box, None), lambda items, _: Box(items))
    mapped = ours.tree_map(str, Box([1]))
    assert type(mapped) is Box and mapped == ["1"]


@pytest.mark.parametrize("other", [(1, 2), [1], {"a": 1}])
def test_unlike_nests_are_refused(other):
    with pytest.raises(ValueError):
        ours.tree_map(max, [1, 2], other)
