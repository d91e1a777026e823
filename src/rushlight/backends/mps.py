"""Apple's GPUs, on which rushlight does not run."""


def is_available() -> bool:
    """Tell whether the "mps" device can be used, which it cannot."""
    return False


is_built = is_available
