"""Look inside a computation without running it: its autograd graph, and the program that XLA would get."""

from rushlight._notebook.graph import Picture, autograd_graph
from rushlight._notebook.pending import jaxpr, stablehlo

__all__ = ["Picture", "autograd_graph", "jaxpr", "stablehlo"]
