import itertools
from xml.etree import ElementTree

import jax
import pytest

import rushlight as rl
from rushlight import inside


def elements(picture, tag):
    return ElementTree.fromstring(picture._repr_svg_()).findall(f"{{*}}{tag}")


def test_the_graph_has_a_box_for_each_node_and_runs_nothing():
    weight, flushes = rl.ones(3, requires_grad=True), rl.metrics()["flushes"]
    hidden = weight.exp()
    picture = inside.autograd_graph((hidden * weight).sum(), {"<w&\0>": weight, "h": hidden})
    texts = [text.text for text in elements(picture, "text")]
    assert texts[::2] == ["SumBackward0", "MulBackward0", "h: ExpBackward0", "<w&?>"] and texts[-1] == "float32[3]"
    assert elements(picture, "path")[0].get("d").count("l-3-5") == 4
    assert rl.metrics()["flushes"] == flushes


def test_a_long_graph_is_cut_short_and_its_boxes_stay_apart():
    state, layer = rl.ones(2), rl.nn.Linear(2, 2)
    for _ in range(400):
        state = layer(state).tanh() + state * rl.ones(2, requires_grad=True)
    picture = inside.autograd_graph(state, max_nodes=50)
    boxes = sorted([int(box.get(key)) for key in ("y", "x", "width")] for box in elements(picture, "rect"))
    assert len(boxes) == 51 and "earlier nodes" in picture.svg
    assert all(a[0] != b[0] or a[1] + a[2] < b[1] for a, b in itertools.pairwise(boxes))


def test_the_program_holds_only_what_is_wanted_and_stays_pending():
    x, flushes = rl.tensor([1.0, 2.0], dtype=rl.float64), rl.metrics()["flushes"]
    wanted, other = (x * 3).sin(), x.cos()
    assert "stablehlo.sine" in inside.stablehlo(wanted) and "cos" not in inside.stablehlo(wanted)
    assert "cos" in str(inside.jaxpr(wanted, other))
    program = inside.jaxpr(wanted)
    assert rl.metrics()["flushes"] == flushes
    with jax.enable_x64(True):
        (result,) = jax.extend.core.jaxpr_as_fun(program)(jax.numpy.array([1.0, 2.0]), jax.numpy.array([3]))
    assert result.tolist() == pytest.approx(wanted.tolist(), rel=1e-12)


@pytest.mark.parametrize(
    ("look", "error", "message"),
    [
        (lambda: inside.jaxpr(rl.tensor([1.0])), ValueError, "nothing is pending"),
        (lambda: inside.stablehlo([1.0]), TypeError, "expected tensors"),
        (lambda: inside.autograd_graph(rl.ones(1)), RuntimeError, "does not require grad"),
        (lambda: inside.autograd_graph(rl.nn.ReLU()), TypeError, "expected a Tensor"),
        (lambda: inside.autograd_graph(rl.ones(1, requires_grad=True), max_nodes=0), ValueError, "at least 1"),
    ],
)
def test_refusals_say_why(look, error, message):
    with pytest.raises(error, match=message):
        look()
