"""What runs in a worker process."""


def get_worker_info() -> None:
    """Return `None` in the main process."""
    return None
