"""Lays out a graph without cycles in rows, and draws it as SVG. Boxes are opaque, so any page colour suits them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from html import escape
from statistics import fmean
from typing import NamedTuple

_HEIGHT, _PITCH, _GAP, _LETTER, _MOST_LETTERS = 36, 60, 16, 7.3, 48
_INK = "#8a8f98"

Spot = tuple[int, int]
"""A row, and the box that stands in it or whose arrow passes through it."""


class Box(NamedTuple):
    """A node of the picture. `sources` are the positions of the boxes that point to it, which all come later."""

    title: str
    detail: str
    colour: str
    sources: Sequence[int]


def _clipped(text: str) -> str:
    text = "".join(letter if letter.isprintable() else "?" for letter in text)  # XML has no control characters.
    return text if len(text) <= _MOST_LETTERS else "…" + text[1 - _MOST_LETTERS :]


def _width(box: Box) -> float:
    return _LETTER * max(len(_clipped(box.title)), len(_clipped(box.detail))) + 16


def _rows(boxes: Sequence[Box]) -> list[int]:
    """Return each box's row, counted from the bottom: just above the highest box that it points to."""
    rows = [0] * len(boxes)
    for index, box in enumerate(boxes):
        for source in box.sources:
            rows[source] = max(rows[source], rows[index] + 1)
    return rows


def _links(boxes: Sequence[Box], rows: list[int]) -> dict[Spot, set[Spot]]:
    """Return the spots in the row below that each spot leads to. A long arrow has a spot in every row it crosses."""
    below: dict[Spot, set[Spot]] = {(row, index): set() for index, row in enumerate(rows)}
    for index, box in enumerate(boxes):
        for source in box.sources:
            for row in range(rows[index], rows[source]):
                below.setdefault((row + 1, source), set()).add((row, index if row == rows[index] else source))
    return below


def _centres(below: dict[Spot, set[Spot]], widths: dict[Spot, float]) -> dict[Spot, float]:
    """Place each spot as nearly above those that it leads to as its neighbours allow."""
    levels = defaultdict(list)
    for spot in sorted(below):
        levels[spot[0]].append(spot)
    centres: dict[Spot, float] = {}
    for spots in levels.values():
        wishes = {spot: fmean([centres[target] for target in below[spot]] or [0]) for spot in spots}
        edge = -float("inf")
        for spot in sorted(spots, key=wishes.__getitem__):
            centres[spot] = max(wishes[spot], edge + widths[spot] / 2)
            edge = centres[spot] + widths[spot] / 2 + _GAP
        drift = fmean(centres[spot] - wishes[spot] for spot in spots)
        centres.update({spot: centres[spot] - drift for spot in spots})
    return centres


def _box(box: Box, x: float, y: float) -> str:
    width = _width(box)
    return (
        f'<rect x="{x - width / 2:.0f}" y="{y}" width="{width:.0f}" height="{_HEIGHT}" rx="6" fill="{box.colour}" '
        f'stroke="{_INK}"/><text x="{x:.0f}" y="{y + 15}" fill="#111">{escape(_clipped(box.title))}</text>'
        f'<text x="{x:.0f}" y="{y + 29}" fill="#555">{escape(_clipped(box.detail))}</text>'
    )


def draw(boxes: Sequence[Box]) -> str:
    """Return an SVG document in which arrows run down to the first box."""
    rows = _rows(boxes)
    below = _links(boxes, rows)
    widths = {(row, index): _width(boxes[index]) if rows[index] == row else 0 for row, index in below}
    centres = _centres(below, widths)
    left = min(centres[spot] - widths[spot] / 2 for spot in below) - 4
    width = max(centres[spot] + widths[spot] / 2 for spot in below) + 4 - left
    top = max(rows) * _PITCH + 4
    lines, shapes = [], []
    for spot, targets in below.items():
        x, y = centres[spot] - left, top - spot[0] * _PITCH
        if widths[spot]:
            shapes.append(_box(boxes[spot[1]], x, y))
        else:
            lines.append(f"M{x:.0f} {y}v{_HEIGHT}")
        for target in sorted(targets):
            end, bend = centres[target] - left, y + (_HEIGHT + _PITCH) // 2 - 3
            head = "l-3-5m6 0l-3 5" if widths[target] else ""
            lines.append(f"M{x:.0f} {y + _HEIGHT}C{x:.0f} {bend} {end:.0f} {bend} {end:.0f} {y + _PITCH}{head}")
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{top + _HEIGHT + 4}" '
        f'viewBox="0 0 {width:.0f} {top + _HEIGHT + 4}" font-family="monospace" font-size="12" text-anchor="middle">'
        f'<path d="{"".join(lines)}" fill="none" stroke="{_INK}" stroke-width="1.3"/>{"".join(shapes)}</svg>'
    )
