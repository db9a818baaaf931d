"""A picture of a general circuit, as SVG. Light runs from left to right, and a long circuit goes on in bands below."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

import numpy as np

from workloads.photonics.circuits.description import FIXED, INPUT, MATRIX, PHASE, WEIGHT, Circuit, Element
from workloads.photonics.circuits.layers import depths

_COLOURS = {FIXED: "#777777", WEIGHT: "#0072B2", INPUT: "#D55E00"}
_LEGEND = [(WEIGHT, "trainable", 8), (INPUT, "input", 80), (FIXED, "fixed", 144)]  # each word with its place
# Lengths in pixels.
_WIDTH = 960
_MARGIN = 62
_HEADER = 52
_PITCH = 30  # from one mode to the next
_LETTER = 6

_MOST_MODES = 40
_MOST_WIRES = 80
_LONGEST_LABEL = 12


class _DrawnColumn(NamedTuple):
    width: int
    parts: list[tuple[Element, str]]  # each with its label


def _label(element: Element, names: dict[int, Sequence[str]]) -> str:
    if element.source == FIXED:
        return ""
    name = names[element.source][element.index]
    return name if len(name) <= _LONGEST_LABEL else f"{name[:4]}…{name[5 - _LONGEST_LABEL :]}"


def _width(element: Element, label: str) -> int:
    symbol = 44 if element.kind == MATRIX else 24
    return max(symbol, _LETTER * len(label) + 6)


def _bands(circuit: Circuit, names: dict[int, Sequence[str]]) -> list[list[_DrawnColumn]]:
    by_depth = defaultdict(list)
    for depth, element in zip(depths(circuit), circuit.elements or (), strict=True):
        if element.mode < _MOST_MODES:
            by_depth[depth].append((element, _label(element, names)))
    bands: list[list[_DrawnColumn]] = [[]]
    for _, parts in sorted(by_depth.items()):
        width = max(_width(element, label) for element, label in parts)
        if _MARGIN + sum(column.width for column in bands[-1]) + width > _WIDTH - 16:
            bands.append([])
        bands[-1].append(_DrawnColumn(width, parts))
    return bands


def _text(x: float, y: float, words: str, colour: str = "#222222", more: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" fill="{colour}"{more}>{escape(words)}</text>'


def _box(x: float, y: float, width: float, height: float, fill: str, edge: str = "none") -> str:
    return f'<path d="M{x:g} {y:g}h{width:g}v{height:g}h{-width:g}z" fill="{fill}" stroke="{edge}"/>'


def _fixed_matrix(element: Element, x: float, y: float) -> str:
    """A permutation is drawn as its wires, and any other matrix as a box."""
    matrix = np.array(element.matrix)
    height = _PITCH * (len(element.matrix) - 1)
    if np.isin(matrix, (0, 1)).all():
        wires = ""
        for leaving, entering in np.argwhere(matrix):
            wires += f"M{x - 18:g} {y + _PITCH * entering:g}L{x + 18:g} {y + _PITCH * leaving:g}"
        return _box(x - 18, y - 2, 36, height + 4, "white") + f'<path d="{wires}" stroke="#777777"/>'
    return _box(x - 14, y - 8, 28, height + 16, "#E4E4E4", _COLOURS[FIXED]) + _text(x, y + height / 2 + 4, "U")


def _symbol(element: Element, label: str, x: float, y: float) -> str:
    """The element's symbol, drawn around the point `(x, y)` on its first mode."""
    if element.kind == MATRIX:
        return _fixed_matrix(element, x, y)
    colour = _COLOURS[element.source]
    if element.kind == PHASE:
        shape = _box(x - 5, y - 5, 10, 10, colour)
    else:
        cross = f"M{x - 8:g} {y:g}l16 {_PITCH}m0 -{_PITCH}l-16 {_PITCH}"
        shape = _box(x - 8, y - 2, 16, _PITCH + 4, "white") + f'<path d="{cross}" stroke="{colour}" stroke-width="2"/>'
    return shape + (_text(x, y - 8, label, colour) if label else "")


def _band(circuit: Circuit, columns: list[_DrawnColumn], top: int, is_first: bool) -> Iterator[str]:
    length = sum(column.width for column in columns) + 16
    for mode in range(min(circuit.modes, _MOST_MODES)):
        y = top + _PITCH * mode
        photons = circuit.sources.count(mode)
        yield f'<path d="M{_MARGIN - 8} {y}h{length}" stroke="#AAAAAA"/>'
        yield _text(14, y + 3, str(mode), "#777777")
        if is_first:
            yield _text(38, y + 4, f"|{photons}>", "#000000" if photons else "#AAAAAA", ' font-size="12"')
    left = _MARGIN
    for width, parts in columns:
        for element, label in parts:
            yield _symbol(element, label, left + width // 2, top + _PITCH * element.mode)
        left += width


def _header(circuit: Circuit, is_cut: bool) -> Iterator[str]:
    start = ' text-anchor="start" font-size="12"'
    for source, word, x in _LEGEND:
        yield _text(x, 16, word, _COLOURS[source], start + ' font-weight="bold"')
    yield _text(200, 16, "squares: phases; crosses: beam splitters; |n>: photons that enter", more=start)
    if is_cut:
        words = f"This is only the beginning of {len(circuit.elements or ()):,} elements on {circuit.modes} modes."
        yield _text(8, 31, words, more=start)


def draw(circuit: Circuit, weight_names: Sequence[str], input_names: Sequence[str]) -> str:
    bands = _bands(circuit, {WEIGHT: weight_names, INPUT: input_names})
    modes = min(circuit.modes, _MOST_MODES)
    shown = bands[: _MOST_WIRES // max(modes, 8)]
    band_height = _PITCH * modes + 24
    parts = list(_header(circuit, is_cut=len(shown) < len(bands) or modes < circuit.modes))
    for number, columns in enumerate(shown):
        parts += _band(circuit, columns, _HEADER + number * band_height, is_first=number == 0)
    width = max(640, *(_MARGIN + 16 + sum(column.width for column in columns) for columns in shown))
    height = _HEADER + len(shown) * band_height - _PITCH
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'font-family="sans-serif" font-size="10" text-anchor="middle">{_box(0, 0, width, height, "white")}'
        f"{''.join(parts)}</svg>"
    )
