import pytest
import torch

from rushlight._trace import recording

torch.set_num_threads(1)  # The cores are shared between test workers.


@pytest.fixture(autouse=True)
def _nothing_pending():
    """Keep one test's unread work and unreported errors from reaching the next."""
    yield
    recording._thread.traces.clear()
    recording._thread.unchecked.clear()
