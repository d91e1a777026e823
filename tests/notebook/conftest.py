import os
from pathlib import Path

import pytest

import rushlight


@pytest.fixture(scope="module")
def kernel_environment(tmp_path_factory):
    """Give a kernel this copy of rushlight, and none of the user's settings or caches."""
    home = tmp_path_factory.mktemp("kernel")
    source = str(Path(rushlight.__file__).parent.parent)
    return os.environ | {"PYTHONPATH": source, "XDG_CACHE_HOME": str(home), "IPYTHONDIR": str(home)}
