"""Downloading weights into the cache that PyTorch uses, so that the two share it."""

from __future__ import annotations

import hashlib as _hashlib
import os as _os
import re as _re
import sys as _sys
import tempfile as _tempfile
import urllib.request as _request
from pathlib import Path as _Path
from typing import Any as _Any
from typing import NoReturn as _NoReturn
from urllib.parse import urlparse as urlparse

from rushlight import serialization as _serialization

HASH_REGEX = _re.compile(r"-([0-9a-f]*)\.")
"""Finds the start of a SHA-256 digest in a file's name, as in `resnet18-f37072fd.pth`."""

_chosen_folder: str | None = None


class tqdm:
    """A line of progress on standard error, for libraries that take their progress bar from here."""

    def __init__(self, total: float | None = None, disable: bool = False, **appearance: _Any) -> None:
        self.total, self.disable, self.n, self._shown = total, disable, 0.0, ""

    def update(self, n: float = 1) -> None:
        """Count `n` more."""
        self.n += n
        line = f"{self.n / self.total:.0%}" if self.total else f"{self.n:.2g}"
        if line != self._shown and not self.disable:
            self._shown = line
            print(f"\r{line}", end="", file=_sys.stderr, flush=True)

    def close(self) -> None:
        """End the line."""
        if self._shown:
            print(file=_sys.stderr)

    def __enter__(self) -> tqdm:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _get_torch_home() -> str:
    cache = _os.environ.get("XDG_CACHE_HOME", "~/.cache")
    return _os.path.expanduser(_os.environ.get("TORCH_HOME", _os.path.join(cache, "torch")))


def get_dir() -> str:
    """Return the folder for downloads: the one given to `set_dir`, or else `hub` under `$TORCH_HOME`."""
    return _chosen_folder or _os.path.join(_get_torch_home(), "hub")


def set_dir(d: str | _os.PathLike[str]) -> None:
    """Choose the folder for downloads."""
    global _chosen_folder
    _chosen_folder = _os.path.expanduser(d)


def download_url_to_file(url: str, dst: str, hash_prefix: str | None = None, progress: bool = True) -> None:
    """Download a file, which appears at `dst` only if it is whole and its SHA-256 digest starts with `hash_prefix`."""
    target, digest = _Path(dst).expanduser(), _hashlib.sha256()
    request = _request.Request(url, headers={"User-Agent": "rushlight"})
    with _tempfile.TemporaryDirectory(dir=target.parent) as folder, _request.urlopen(request) as response:
        partial, size = _Path(folder, target.name), int(response.headers.get("Content-Length", 0))
        with partial.open("wb") as file, tqdm(size, disable=not progress) as bar:
            while chunk := response.read(2**20):
                digest.update(chunk)
                bar.update(file.write(chunk))
        if bar.n < size:
            raise RuntimeError(f"the download of {url} stopped after {bar.n:.0f} of {size} bytes")
        if not digest.hexdigest().startswith(hash_prefix or ""):
            raise RuntimeError(f"invalid hash value for {url}: expected {hash_prefix}..., got {digest.hexdigest()}")
        partial.replace(target)


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: _Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> _Any:
    """Load a checkpoint, downloading it unless it is cached. Unlike PyTorch's, it runs no code by default."""
    folder = _Path(model_dir or _os.path.join(get_dir(), "checkpoints"))
    cached = folder / (file_name or _os.path.basename(urlparse(url).path))
    if not cached.exists():
        folder.mkdir(parents=True, exist_ok=True)
        print(f'Downloading: "{url}" to {cached}')
        named_digest = HASH_REGEX.search(cached.name) if check_hash else None
        download_url_to_file(url, str(cached), named_digest[1] if named_digest else None, progress)
    return _serialization.load(cached, map_location=map_location, weights_only=weights_only)


def load(repo_or_dir: str, model: str, *args: _Any, **kwargs: _Any) -> _NoReturn:
    """Refuse to fetch and run a repository's code."""
    raise NotImplementedError(
        f"hub.load: rushlight does not run code from repositories; install or clone {repo_or_dir} and import {model}"
    )
