"""The two ways in which a placeholder says no."""

from collections.abc import Callable
from typing import Any, NoReturn


def refused(feature: str) -> Callable[..., NoReturn]:
    """Return a function that raises whenever it is called."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"rushlight does not support {feature}")

    return refuse


class Refused:
    """A class to annotate with, subclass or pass to `isinstance`, of which there can be no instance."""

    _feature: str

    def __init_subclass__(cls, feature: str | None = None) -> None:
        cls._feature = feature or cls._feature

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{cls.__name__}: rushlight does not support {cls._feature}")
