"""Export to ONNX."""

from typing import Any

from rushlight._placeholders._refusal import refused
from rushlight._placeholders.onnx import symbolic_helper as symbolic_helper

export = refused("export to ONNX; load the state_dict in PyTorch and export there")


def is_in_onnx_export() -> bool:
    return False


def register_custom_op_symbolic(symbolic_name: str, symbolic_fn: Any, opset_version: int) -> None:
    """Accept a translation that only `export` would use."""
