"""The base class of distributions."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, Self

import rushlight as rl
from rushlight import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions.utils import broadcast_all, lazy_property


class Distribution:
    """A batch of distributions over events. A sample's shape is `sample_shape + batch_shape + event_shape`.

    Validation never forces a flush: a bad value that is still pending raises its ValueError at the next read.
    """

    has_rsample: Any = False
    has_enumerate_support: Any = False
    _validate_args = __debug__

    def __init__(
        self,
        batch_shape: Sequence[int] = Size(),
        event_shape: Sequence[int] = Size(),
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape, self._event_shape = _as_size(batch_shape), _as_size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            self._validate_parameters()

    def _init_scalar(self, validate_args: bool | None, **parameters: Tensor | float) -> None:
        """Set up a distribution over single numbers, whose broadcast parameters become its attributes."""
        tensors = broadcast_all(*parameters.values())
        vars(self).update(zip(parameters, tensors, strict=True))
        Distribution.__init__(self, tensors[0].shape, validate_args=validate_args)

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose whether distributions check their parameters and samples when `validate_args` is not given."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args takes True or False, got {value!r}")
        Distribution._validate_args = value

    def _declared(self, name: str) -> Any:
        """Return `support` or `arg_constraints`, or warn and return None if a subclass has not defined it."""
        try:
            return getattr(self, name)
        except NotImplementedError:
            advice = "define it, or pass validate_args=False"
            warnings.warn(f"{type(self).__name__} has no `{name}` to validate with; {advice}", stacklevel=3)
            return None

    def _validate_parameters(self) -> None:
        for name, constraint in (self._declared("arg_constraints") or {}).items():
            derived = name not in vars(self) and isinstance(getattr(type(self), name, None), lazy_property)
            if not derived and not constraints.is_dependent(constraint):
                self._validate_parameter(name, constraint, getattr(self, name))

    def _validate_parameter(self, name: str, constraint: constraints.Constraint, value: Any) -> None:
        message = f"Expected parameter {name} of distribution {type(self).__name__} to satisfy {_describe(constraint)}"
        constraint._require(value if isinstance(value, Tensor) else rl.as_tensor(value), message)

    def _validate_sample(self, value: Tensor) -> None:
        """Refuse a value that has the wrong shape or lies outside the support."""
        name, event, full = type(self).__name__, self._event_shape, self._batch_shape + self._event_shape
        if not isinstance(value, Tensor):
            raise ValueError(f"{name}: the value must be a Tensor, got {type(value).__name__}")
        if event and value.shape[-len(event) :] != event:
            raise ValueError(f"{name}: the value's shape must end with event_shape {event}, got {value.shape}")
        if not _can_broadcast(value.shape, full):
            raise ValueError(f"{name}: a value of shape {value.shape} is not broadcastable with shape {full}")
        if support := self._declared("support"):
            message = f"Expected value argument to be within the support ({_describe(support)}) of distribution {name}"
            support._require(value, message)

    def _checked(self, value: Tensor) -> Tensor:
        """Return `value`, once it has been validated if validation is on."""
        if self._validate_args:
            self._validate_sample(value)
        return value

    def _extended_shape(self, sample_shape: Sequence[int] = Size()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _get_checked_instance(self, cls: type, _instance: Any = None) -> Any:
        """Return the blank object that `cls.expand` is to fill in."""
        if _instance is None and type(self).__init__ is not cls.__init__:  # type: ignore[misc]
            raise NotImplementedError(f"{type(self).__name__} has its own __init__, so it needs its own expand")
        return object.__new__(type(self)) if _instance is None else _instance

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        """Return this distribution with a larger batch, sharing the memory of its parameters."""
        ours = next(cls for cls in type(self).__mro__ if cls.__module__.startswith(__package__))
        expanded, shape = self._get_checked_instance(ours, _instance), _as_size(batch_shape)
        for name, value in (vars(self) | self._expanded_state(shape) | {"_batch_shape": shape}).items():
            vars(expanded).setdefault(name, value)
        return expanded

    def _expanded_state(self, batch_shape: Size) -> dict[str, Any]:
        """Return the attributes that change with the batch's shape: the parameters, and any inner distribution."""
        state: dict[str, Any] = {}
        for name, value in vars(self).items():
            if isinstance(value, Distribution):
                state[name] = value.expand(self._inner_batch_shape(value, batch_shape))
            elif name in self.arg_constraints and isinstance(value, Tensor):
                state[name] = value.expand(batch_shape + value.shape[len(self._batch_shape) :])
        return state

    def _inner_batch_shape(self, inner: Distribution, batch_shape: Size) -> Size:
        return batch_shape + inner.batch_shape[len(self._batch_shape) :]

    @property
    def batch_shape(self) -> Size:
        """The shape over which the parameters vary."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one outcome."""
        return self._event_shape

    @property
    def arg_constraints(self) -> dict[str, Any]:
        """The valid set of each parameter, by name."""
        raise NotImplementedError

    @property
    def support(self) -> Any:
        """The set of possible outcomes."""
        raise NotImplementedError

    @property
    def mean(self) -> Tensor:
        """The expected outcome."""
        raise NotImplementedError

    @property
    def mode(self) -> Tensor:
        """The likeliest outcome."""
        raise NotImplementedError(f"{type(self).__name__} does not implement mode")

    @property
    def variance(self) -> Tensor:
        """The expected squared distance of each element from its mean."""
        raise NotImplementedError

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        """Draw outcomes that have no gradient."""
        with rl.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = Size()) -> Tensor:
        """Draw outcomes through which gradients reach the parameters."""
        raise NotImplementedError

    def sample_n(self, n: int) -> Tensor:
        """An older spelling of `sample((n,))`."""
        warnings.warn("sample_n(n) is deprecated; call sample((n,))", FutureWarning, stacklevel=2)
        return self.sample(Size((n,)))

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the logarithm of the density, or of the probability, at `value`."""
        raise NotImplementedError

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of an outcome no greater than `value`."""
        raise NotImplementedError

    def icdf(self, value: Tensor) -> Tensor:
        """Return the outcome at which `cdf` reaches `value`."""
        raise NotImplementedError

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """List every outcome along a new first dimension, with batch dimensions of size 1 unless `expand` is set."""
        raise NotImplementedError

    def _enumerated(self, outcomes: Tensor, expand: bool) -> Tensor:
        """Give a list of outcomes the batch dimensions that `enumerate_support` promises."""
        outcomes = outcomes.view(-1, *[1] * len(self._batch_shape), *self._event_shape)
        return outcomes.expand(-1, *self._batch_shape, *self._event_shape) if expand else outcomes

    def entropy(self) -> Tensor:
        """Return the entropy in nats."""
        raise NotImplementedError

    def perplexity(self) -> Tensor:
        """Return the exponential of the entropy."""
        return self.entropy().exp()

    def __repr__(self) -> str:
        held = {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}
        shown = [f"{name}: {value if value.numel() == 1 else value.shape}" for name, value in held.items()]
        return f"{type(self).__name__}({', '.join(shown)})"


def _as_size(shape: Sequence[int]) -> Size:
    return shape if type(shape) is Size else Size(shape)


def _can_broadcast(one: Sequence[int], other: Sequence[int]) -> bool:
    return all(n == m or 1 in (n, m) for n, m in zip(reversed(one), reversed(other), strict=False))


def _describe(constraint: constraints.Constraint) -> str:
    """Name a constraint without showing any tensor among its bounds, which would flush."""
    if any(isinstance(part, (Tensor, constraints.Constraint)) for part in vars(constraint).values()):
        inner = getattr(constraint, "base_constraint", None)
        return _describe(inner) if inner else type(constraint).__name__.lstrip("_")
    return repr(constraint)
