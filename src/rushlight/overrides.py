"""Questions about `__torch_function__`. rushlight never calls it, and refuses a subclass that defines it."""

from typing import Any as _Any
from typing import NoReturn as _NoReturn

from rushlight._tensor import Tensor as _Tensor


def has_torch_function(*relevant_args: _Any) -> bool:
    """Tell whether an override would be called for these arguments, which it never would."""
    return False


has_torch_function_unary = has_torch_function_variadic = has_torch_function


def handle_torch_function(public_api: _Any, relevant_args: _Any, *args: _Any, **kwargs: _Any) -> _NoReturn:
    """Refuse to call an override."""
    raise NotImplementedError("rushlight does not support __torch_function__")


def is_tensor_like(inp: _Any) -> bool:
    """Tell whether ops take `inp` as a tensor."""
    return isinstance(inp, _Tensor)
