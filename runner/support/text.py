"""Showing text that came from outside, such as a commit's subject, so that it stays text."""

import re

# Control characters except the tab and the newline, the marks that reverse the direction of writing, and the code
# points that XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

_MARKUP = re.compile(r"[\\`*\[\]<>|&~!#$]|(?<![^\W_])_|_(?![^\W_])")  # an underscore between letters is safe
_LIST_MARKER = re.compile(r"^(\d*)([-+.)])(?= )")
# GitHub finds @name, #12 and :smile: after it has read the Markdown, so a backslash does not stop it.
_REFERENCE_START = re.compile(r"@(?=\w)|#(?=\d)|:(?=[a-z_+][\w+-]*:)")
_ZERO_WIDTH_SPACE = "&#8203;"


def printable(text: str) -> str:
    r"""The text with each character that would steer a terminal or break an SVG file spelt out, as in `\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def single_line(text: str) -> str:
    """Printable text in which each run of white space is one space."""
    return printable(" ".join(text.split()))


def markdown_text(text: str) -> str:
    """Markdown that shows the text as it is, on one line: with no emphasis, link, formula, list or mention."""
    text = _MARKUP.sub(r"\\\g<0>", single_line(text))
    text = _LIST_MARKER.sub(r"\1\\\2", text)
    return _REFERENCE_START.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)
