"""PyTorch's `_foreach` functions, which optimizers call. A step is fused anyway, so each is a loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rushlight._tensor import Tensor


def _each(method: str) -> Callable[..., Any]:
    """Return the function that calls a method of every tensor in a list. An argument that is a list goes with it."""

    def function(self: Sequence[Tensor], *arguments: Any, **keywords: Any) -> Any:
        lists = [given for given in (*arguments, *keywords.values()) if isinstance(given, (list, tuple))]
        if not self or any(len(given) != len(self) for given in lists):
            raise RuntimeError(f"_foreach_{method}: the lists must have the same length, of at least one")

        def own(given: Any, index: int) -> Any:
            return given[index] if isinstance(given, (list, tuple)) else given

        if method.startswith("addc") and len(arguments) == 3:
            keywords["value"], arguments = arguments[-1], arguments[:-1]
        results = [
            getattr(tensor, method)(*[own(a, i) for a in arguments], **{k: own(v, i) for k, v in keywords.items()})
            for i, tensor in enumerate(self)
        ]
        return self if method.endswith("_") else tuple(results)

    function.__name__ = function.__qualname__ = f"_foreach_{method}"
    return function


_foreach_abs, _foreach_abs_ = _each("abs"), _each("abs_")
_foreach_add, _foreach_add_ = _each("add"), _each("add_")
_foreach_addcdiv, _foreach_addcdiv_ = _each("addcdiv"), _each("addcdiv_")
_foreach_addcmul, _foreach_addcmul_ = _each("addcmul"), _each("addcmul_")
_foreach_clamp_max, _foreach_clamp_max_ = _each("clamp_max"), _each("clamp_max_")
_foreach_clamp_min, _foreach_clamp_min_ = _each("clamp_min"), _each("clamp_min_")
_foreach_div, _foreach_div_ = _each("div"), _each("div_")
_foreach_exp, _foreach_exp_ = _each("exp"), _each("exp_")
_foreach_lerp, _foreach_lerp_ = _each("lerp"), _each("lerp_")
_foreach_log, _foreach_log_ = _each("log"), _each("log_")
_foreach_mul, _foreach_mul_ = _each("mul"), _each("mul_")
_foreach_neg, _foreach_neg_ = _each("neg"), _each("neg_")
_foreach_pow, _foreach_pow_ = _each("pow"), _each("pow_")
_foreach_reciprocal, _foreach_reciprocal_ = _each("reciprocal"), _each("reciprocal_")
_foreach_rsqrt, _foreach_rsqrt_ = _each("rsqrt"), _each("rsqrt_")
_foreach_sigmoid, _foreach_sigmoid_ = _each("sigmoid"), _each("sigmoid_")
_foreach_sign, _foreach_sign_ = _each("sign"), _each("sign_")
_foreach_sqrt, _foreach_sqrt_ = _each("sqrt"), _each("sqrt_")
_foreach_sub, _foreach_sub_ = _each("sub"), _each("sub_")
_foreach_maximum, _foreach_maximum_ = _foreach_clamp_min, _foreach_clamp_min_
_foreach_minimum, _foreach_minimum_ = _foreach_clamp_max, _foreach_clamp_max_
_foreach_copy_, _foreach_norm, _foreach_zero_ = _each("copy_"), _each("norm"), _each("zero_")

__all__ = [
    "_foreach_abs",
    "_foreach_abs_",
    "_foreach_add",
    "_foreach_add_",
    "_foreach_addcdiv",
    "_foreach_addcdiv_",
    "_foreach_addcmul",
    "_foreach_addcmul_",
    "_foreach_clamp_max",
    "_foreach_clamp_max_",
    "_foreach_clamp_min",
    "_foreach_clamp_min_",
    "_foreach_copy_",
    "_foreach_div",
    "_foreach_div_",
    "_foreach_exp",
    "_foreach_exp_",
    "_foreach_lerp",
    "_foreach_lerp_",
    "_foreach_log",
    "_foreach_log_",
    "_foreach_maximum",
    "_foreach_maximum_",
    "_foreach_minimum",
    "_foreach_minimum_",
    "_foreach_mul",
    "_foreach_mul_",
    "_foreach_neg",
    "_foreach_neg_",
    "_foreach_norm",
    "_foreach_pow",
    "_foreach_pow_",
    "_foreach_reciprocal",
    "_foreach_reciprocal_",
    "_foreach_rsqrt",
    "_foreach_rsqrt_",
    "_foreach_sigmoid",
    "_foreach_sigmoid_",
    "_foreach_sign",
    "_foreach_sign_",
    "_foreach_sqrt",
    "_foreach_sqrt_",
    "_foreach_sub",
    "_foreach_sub_",
    "_foreach_zero_",
]
