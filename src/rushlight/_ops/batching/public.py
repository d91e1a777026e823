"""The names that this family adds to the top-level package."""

from rushlight._ops.batching.mapping import vmap as vmap
