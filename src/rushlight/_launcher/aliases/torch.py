"""Stands first on `sys.path` under the launcher, so that `import torch` gives rushlight, in spawned processes too."""

from rushlight._launcher.aliasing import alias

alias("torch", "rushlight")
