import unicodedata
from xml.dom.minidom import parseString
from xml.sax.saxutils import escape

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from runner.support.text import markdown_text, printable, single_line


@settings(max_examples=200)
@given(st.text(st.characters(max_codepoint=0x100) | st.sampled_from("\ud800\uffff\u202e日")))
def test_printable_text_is_valid_xml_and_steers_no_terminal(text):
    shown = printable(text)
    parseString(f"<svg>{escape(shown)}</svg>")
    assert {letter for letter in shown if unicodedata.category(letter) == "Cc"} <= {"\n", "\t"}
    assert printable(shown) == shown


def test_only_control_characters_are_spelt_out():
    assert printable("a \x1b[31mred\r\x9b é 日\n") == "a \\x1b[31mred\\r\\x9b é 日\n"


@settings(max_examples=300)
@given(st.text("a1 \\`*_[]()<>|&~!#$@:;-+.=\x1b"))
@example("lib/__init__.py")
def test_markdown_shows_the_text_as_it_is(text):
    """A CommonMark parser finds nothing in it but plain text."""
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown_text(f"{text} end"))
    assert [block.type for block in blocks] == ["paragraph_open", "inline", "paragraph_close"]
    (plain,) = blocks[1].children
    assert (plain.type, plain.content.replace("\u200b", "")) == ("text", single_line(f"{text} end"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lib/__init__.py a_b", r"lib/\_\_init\_\_.py a_b"),
        ("$a$", r"\$a\$"),
        ("thanks @name, fixes #12 :tada:", r"thanks @&#8203;name, fixes \#&#8203;12 :&#8203;tada:"),
        ("- 1. at 10:00:01, -0.5", r"\- 1. at 10:00:01, -0.5"),
    ],
)
def test_what_github_adds_to_markdown_stays_text_too(text, expected):
    assert markdown_text(text) == expected
