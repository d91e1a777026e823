"""The names that this family adds to the top-level package."""

from rushlight._ops.exchange.dlpack import from_dlpack as from_dlpack
from rushlight._ops.exchange.dlpack import to_dlpack as to_dlpack
