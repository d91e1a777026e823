"""Intel's CPU kernels, which rushlight does not call."""

enabled = False


def is_available() -> bool:
    """Tell whether these kernels can be used, which they cannot."""
    return False
