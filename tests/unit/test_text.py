"""Every user's file becomes text through `decode`."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from jaxbake.text import decode


@given(st.text().filter(lambda text: not text.startswith("\ufeff")))
@example("flax~=0.8.5\n")
@example("\x1b[01;31m\x1b[Kjax\x1b[m\x1b[K │ 0.2.19 │\n")
@example("# *~*~*~*~*~*~*~*~*~*~*~*\nimages: [{cuda: 12.3}]")
@example("# coding: latin-1\n# é\n")
@example("+/v8 is how the mark of UTF-7 begins")
def test_utf_8_is_never_taken_for_anything_else(text):
    assert decode(text.encode()) == decode(text.encode("utf-8-sig")) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@given(text=st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_a_byte_order_mark_is_obeyed(encoding, text):
    assert decode(f"\ufeff{text}".encode(encoding)) == text


@pytest.mark.parametrize("text", ["jax # ü\n", "é", "\u201cjax\u201d\xa00.4.30 \u2013 5 €\n"])
def test_windows_1252(text):
    assert decode(text.encode("cp1252")) == text


@given(st.binary())
@example("日本語、コメント".encode("shift_jis"))
def test_a_comment_in_any_code_page_leaves_the_rest_readable(comment):
    text = decode(b"jax==0.4.30 # " + comment + b"\nflax\n")
    assert text.startswith("jax==0.4.30 # ") and text.endswith("\nflax\n")
