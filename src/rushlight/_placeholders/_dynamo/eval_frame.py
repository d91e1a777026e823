"""The wrapper that libraries look for around a compiled module. `compile` returns the module itself."""

from rushlight._placeholders._refusal import Refused


class OptimizedModule(Refused, feature="capturing Python code"): ...
