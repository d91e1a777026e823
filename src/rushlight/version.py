"""What PyTorch says of its build. rushlight is built against no vendor's toolkit, since JAX brings its own."""

from rushlight import torch_version as _torch_version

__version__ = str(_torch_version.__version__)
debug = False
git_version = "unknown"
cuda: str | None = None
hip: str | None = None
rocm: str | None = None
xpu: str | None = None
