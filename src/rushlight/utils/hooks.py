"""The handle that registering a hook returns."""

from rushlight._base.history import RemovableHandle as RemovableHandle
