"""Finding the rule for the KL divergence between two kinds of distribution."""

from __future__ import annotations

import functools
import itertools
import math
import warnings
from collections.abc import Callable
from typing import Any

import rushlight as rl
from rushlight import Tensor
from rushlight.distributions.distribution import Distribution

Rule = Callable[[Any, Any], Tensor]

_rules: dict[tuple[type, type], Rule] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Rule], Rule]:
    """Return a decorator that makes `fn(p, q)` the rule for these classes and their subclasses."""
    if not isinstance(type_p, type) or not isinstance(type_q, type):
        raise TypeError(f"register_kl takes two classes of distribution, got {type_p!r} and {type_q!r}")

    def register(rule: Rule) -> Rule:
        _rules[type_p, type_q] = rule
        _rule_for.cache_clear()
        return rule

    return register


@functools.cache
def _rule_for(type_p: type, type_q: type) -> Rule:
    """Return the rule whose first class is nearest to `type_p`, and warn if another is nearer to `type_q`."""
    fitting = [pair for pair in itertools.product(type_p.__mro__, type_q.__mro__) if pair in _rules]
    if not fitting:
        raise NotImplementedError(f"No KL(p || q) is implemented for {type_p.__name__} and {type_q.__name__}")
    rival = min(fitting, key=lambda pair: type_q.__mro__.index(pair[1]))
    if _rules[rival] is not _rules[fitting[0]]:
        remedy = f"register_kl({fitting[0][0].__name__}, {rival[1].__name__})"
        warnings.warn(f"Ambiguous kl_divergence: two rules fit; settle it with {remedy}", RuntimeWarning, stacklevel=3)
    return _rules[fitting[0]]


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """Return the mean under `p` of the log-ratio of its density to that of `q`, for each member of the batch."""
    kinds: tuple[type, type] = type(p), type(q)
    return _rule_for(*kinds)(p, q)


def infinite_where(uncovered: Tensor, divergence: Tensor) -> Tensor:
    """Return `divergence`, but infinity where `p` gives outcomes that `q` cannot."""
    return rl.where(uncovered, math.inf, divergence)
