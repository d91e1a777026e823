"""The version of PyTorch whose behaviour rushlight has. The distribution's own version is in its metadata."""

import re as _re

_VERSION = _re.compile(r"v?(\d+(?:\.\d+)*)[-._]?(a|b|c|rc|dev|pre|post)?")


def _order(version: object) -> tuple[list[int], int] | None:
    """Return a key that sorts versions, whether given as text or as a tuple of numbers."""
    match = _VERSION.match(".".join(map(str, version)) if isinstance(version, tuple) else str(version))
    if match is None:
        return None
    release = [int(part) for part in _re.sub(r"(\.0+)+$", "", match[1]).split(".")]
    return release, 0 if match[2] is None else 1 if match[2] == "post" else -1


class TorchVersion(str):
    """A string that compares as a version, so that "2.13.0" comes after "2.8"."""

    __slots__ = ()
    __hash__ = str.__hash__

    def _compare(self, other: object) -> int:
        mine, theirs = _order(self), _order(other)
        if mine is None or theirs is None:
            return (str(self) > str(other)) - (str(self) < str(other))
        return (mine > theirs) - (mine < theirs)

    def __eq__(self, other: object) -> bool:
        return self._compare(other) == 0

    def __ne__(self, other: object) -> bool:
        return self._compare(other) != 0

    def __lt__(self, other: object) -> bool:
        return self._compare(other) < 0

    def __le__(self, other: object) -> bool:
        return self._compare(other) <= 0

    def __gt__(self, other: object) -> bool:
        return self._compare(other) > 0

    def __ge__(self, other: object) -> bool:
        return self._compare(other) >= 0


__version__ = TorchVersion("2.13.0")
