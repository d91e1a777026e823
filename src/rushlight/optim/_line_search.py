"""A step length that meets the strong Wolfe conditions (Nocedal and Wright, Numerical Optimization, section 3.5)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

_SUFFICIENT_DECREASE = 1e-4
_CURVATURE = 0.9
_SHORTEST_MOVE = 1e-9


class Point(NamedTuple):
    """What is known of the objective at one distance along the direction of search."""

    t: float
    loss: float
    slope: float
    grad: Any


def _cubic_minimum(p: Point, q: Point, lowest: float, highest: float) -> float:
    """Return where the cubic through two points is least, kept within bounds; their middle if it has no minimum."""
    p, q = sorted((p, q), key=lambda point: point.t)
    bend = p.slope + q.slope - 3 * (q.loss - p.loss) / ((q.t - p.t) or math.nan)
    discriminant = bend * bend - p.slope * q.slope
    if not discriminant >= 0:
        return (lowest + highest) / 2
    root = math.sqrt(discriminant)
    shift = (q.t - p.t) * (q.slope + root - bend)
    denominator = q.slope - p.slope + 2 * root
    best = q.t - (shift / denominator if denominator else math.copysign(math.inf, shift))
    return min(max(best, lowest), highest)


class WolfeSearch:
    """Searches from `start` along a direction whose largest element is `reach`, with `budget` retries at most."""

    def __init__(self, probe: Callable[[float], Point], start: Point, reach: float, budget: int) -> None:
        self.probe, self.start, self.reach, self.budget = probe, start, reach, budget
        self.retries = 0

    def run(self, t: float) -> Point:
        """Lengthen the step `t` until it is acceptable or an acceptable one is bracketed."""
        previous, trial = self.start, self.probe(t)
        while self.retries < self.budget:
            if self._too_high(trial) or (self.retries > 1 and trial.loss >= previous.loss):
                return self._zoom(previous, trial)
            if self._flat_enough(trial):
                return trial
            if trial.slope >= 0:
                return self._zoom(previous, trial)
            longer = _cubic_minimum(previous, trial, trial.t + 0.01 * (trial.t - previous.t), 10 * trial.t)
            previous, trial = trial, self._retry(longer)
        return self._zoom(self.start, trial)

    def _zoom(self, *ends: Point) -> Point:
        """Shrink a bracket, and return its better end."""
        best, other = sorted(ends, key=lambda point: point.loss)
        crowded_before = False
        while self.retries < self.budget and abs(best.t - other.t) * self.reach >= _SHORTEST_MOVE:
            left, right = sorted((best.t, other.t))
            t, margin = _cubic_minimum(best, other, left, right), (right - left) / 10
            crowded = min(t - left, right - t) < margin
            if crowded and (crowded_before or not left < t < right):  # Trials beside an end hardly shrink the bracket.
                t, crowded = min(max(t, left + margin), right - margin), False
            trial, crowded_before = self._retry(t), crowded
            if self._too_high(trial) or trial.loss >= best.loss:
                best, other = sorted((best, trial), key=lambda point: point.loss)
            elif self._flat_enough(trial):
                return trial
            elif trial.slope * (other.t - best.t) >= 0:  # The minimum lies back towards the best end.
                best, other = trial, best
            else:
                best = trial
        return best

    def _retry(self, t: float) -> Point:
        self.retries += 1
        return self.probe(t)

    def _too_high(self, point: Point) -> bool:
        return point.loss > self.start.loss + _SUFFICIENT_DECREASE * point.t * self.start.slope

    def _flat_enough(self, point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * self.start.slope
