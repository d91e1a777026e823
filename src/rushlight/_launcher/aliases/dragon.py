"""Stands on `sys.path` under the launcher, so that `import dragon` gives rushlight's dialect of that name."""

from rushlight._launcher.aliasing import alias

alias("dragon", "rushlight.dragon")
