"""Intercepting ops from Python."""

from rushlight._placeholders._refusal import Refused


class TorchDispatchMode(Refused, feature="intercepting ops"): ...


def is_traceable_wrapper_subclass(t: object) -> bool:
    return False
