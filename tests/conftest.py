import gc

import pytest
import torch

from rushlight._device import resolve
from rushlight._graph import replay
from rushlight._trace import checks, recording
from tests import harness

torch.set_num_threads(1)  # The cores are shared between test workers.


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where rushlight runs the cases that are compared with PyTorch")


def pytest_configure(config):
    if config.option.device != "cpu":
        harness.device = resolve(config.option.device)


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection walks the oracle's tables.


@pytest.fixture(autouse=True)
def _nothing_pending():
    """Keep one test's unread work and unreported errors from reaching the next."""
    yield
    recording._thread.traces.clear()
    checks.reported.flags.clear()
    replay._plans.clear()  # Whether a backward pass is replayed depends on how often it has been seen.
