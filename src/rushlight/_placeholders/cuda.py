"""CUDA graphs."""

from rushlight._placeholders._refusal import Refused

__all__ = ["CUDAGraph", "graph"]


class CUDAGraph(Refused, feature="CUDA graphs; a repeated step is compiled without them"): ...


class graph(Refused, feature="CUDA graphs; a repeated step is compiled without them"): ...
