"""Questions about the capture of Python code."""


def is_compile_supported(device_type: str) -> bool:
    """Tell whether Python code can be captured, which it cannot."""
    return False
