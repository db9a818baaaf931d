"""Letters that matplotlib's own font lacks, such as Japanese, which it would draw as boxes."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager, rcParams
from matplotlib.figure import Figure
from matplotlib.text import Text


@cache
def _letters(path: str) -> frozenset[int]:
    with suppress(OSError, RuntimeError):  # a file that FreeType cannot read
        return frozenset(font_manager.get_font(path).get_charmap())
    return frozenset()


@cache
def _family_with(letter: str) -> str | None:
    for path in sorted(font_manager.findSystemFonts()):
        if ord(letter) in _letters(path):
            with suppress(OSError, RuntimeError, NotImplementedError):  # such as a font of bitmaps
                font_manager.fontManager.addfont(path)
                return font_manager.fontManager.ttflist[-1].name
    return None


def _mend(texts: list[Text]) -> bool:
    """Returns whether any of the texts grew."""
    known = _letters(font_manager.findfont(font_manager.FontProperties()))
    grew = False
    for text in texts:
        families = {letter: _family_with(letter) for letter in text.get_text() if ord(letter) not in known}
        if borrowed := sorted({family for family in families.values() if family}):
            text.set_fontfamily([*rcParams["font.family"], *borrowed])
        if codes := {ord(letter): ascii(letter)[1:-1] for letter, family in families.items() if not family}:
            text.set_text(text.get_text().translate(codes))
            grew = True
    return grew


def make_legible(figure: Figure) -> bool:
    """Borrow each such letter from an installed font, or write its code point. Returns whether any text grew."""
    grew = _mend([*figure.texts, *(axes.xaxis.label for axes in figure.axes)])
    for axes in figure.axes:
        labels = axes.get_xticklabels() if axes.axison else []
        if _mend(labels):
            axes.set_xticklabels([label.get_text() for label in labels])  # or drawing would put the old ones back
            grew = True
    return grew
