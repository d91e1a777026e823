"""FX graphs."""

from typing import Any

from rushlight._placeholders._refusal import Refused, refused
from rushlight._placeholders.fx.graph_module import GraphModule as GraphModule
from rushlight._placeholders.fx.node import Node as Node
from rushlight._placeholders.fx.proxy import Proxy as Proxy

symbolic_trace = refused("FX graphs")


class Graph(Refused, feature="FX graphs"): ...


class Tracer(Refused, feature="FX graphs"): ...


def wrap(fn_or_name: Any) -> Any:
    """Return a function, or its name, unchanged: there is no tracer to keep out of it."""
    return fn_or_name
