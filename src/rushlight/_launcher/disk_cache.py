"""Keeps compiled programs between runs, in JAX's disk cache. That is a global setting, so only entry points set it."""

from __future__ import annotations

import contextlib
import os
import warnings
from pathlib import Path

import jax

MOST_BYTES = 2**29


def cache_folder() -> Path:
    """Return the folder for compiled programs."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "rushlight")


def trim(folder: Path, most_bytes: int) -> None:
    """Delete the least recently used programs until the rest fit in `most_bytes`."""
    entries = [(path.stat(), path) for path in folder.glob("*-cache")]
    for status, path in sorted(entries, key=lambda entry: -max(entry[0].st_atime, entry[0].st_mtime)):
        most_bytes -= status.st_size
        if most_bytes < 0:
            path.unlink()


def enable() -> None:
    """Turn the cache on, unless the user has configured JAX's own or the folder cannot be made."""
    if getattr(jax.config, "jax_compilation_cache_dir", None):
        return
    # An entry that cannot be read or written only costs a compilation.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache entry")
    with contextlib.suppress(OSError):
        folder = cache_folder()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
        trim(folder, MOST_BYTES)
