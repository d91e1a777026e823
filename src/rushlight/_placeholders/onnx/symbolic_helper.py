"""Helpers for translating ops to ONNX."""

from typing import Any


def parse_args(*arg_descriptors: str) -> Any:
    """Return a decorator that leaves a translation as it is, since none is ever called."""
    return lambda fn: fn
