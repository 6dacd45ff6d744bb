"""Streamed Markdown: the same however it is cut, never doubled, and linear."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from outlast.chat import calls, markdown
from outlast.chat.reply import Reply

PARTS = [
    "# Title\n",
    "Title\n===\n",
    "Some *text* with `Vec<T>`\nand a second line.\n",
    "1. one\n1. two\n   - inner\n1. three\n",
    "- a\n\n  ```sh\n  ls\n\n  pwd\n  ```\n- b\n",
    '```python\nx = """\n\n# text\n"""\n```\n',
    "````\n```\n````\n",
    "```\n```\n",
    "| a | b |\n|---|---|\n| 1 | 2 |\n",
    "> quoted\n> more\n",
    "---\n",
    "日本語の文章 😀\n",
]


def lines_of(rows):
    return ["".join(text for _, text in row).rstrip() for row in rows]


def stream(reply, text, size, width=60):
    found = []
    for start in range(0, len(text), size):
        reply.feed(text[start : start + size])
        found += reply.take(width)
        reply.tail(width)
    return found


def streamed(text, size, width=60):
    reply = Reply()
    found = stream(reply, text, size, width)
    reply.settle(text)
    return lines_of(found + reply.take(width, final=True))


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=4), st.integers(1, 30))
def test_every_word_comes_once_and_in_order_however_the_text_is_cut(parts, size):
    text = "\n".join(parts).rstrip()
    whole = lines_of(markdown.render(markdown.parse(text), 60))
    assert " ".join(streamed(text, size)).split() == " ".join(whole).split()


@settings(max_examples=60)
@given(st.text("ab \n\t`*>|-[]()1.\x1b\r\0日", max_size=80), st.integers(1, 30))
def test_any_text_can_be_drawn_at_any_width(text, width):
    assert all(line.isprintable() for line in streamed(text, 7, width))


def test_finished_blocks_leave_and_the_rest_stays_live():
    reply = Reply()
    found = stream(reply, "Intro.\n\n1. one\n1. two\n1. thr", 3)
    assert lines_of(found) == ["", "Intro.", "", " 1 one"]
    assert lines_of(reply.tail(59)) == [" 2 two", " 3 thr"]


def test_code_is_highlighted_across_pieces_and_never_wrapped():
    found = stream(Reply(), '```python\nx = """\nimport os\n"""\nimport os\n' + "y" * 99 + "\n", 1)
    assert found[2] != found[4]
    assert lines_of(found)[2:] == ["  import os", '  """', "  import os", "  " + "y" * 99]


@pytest.mark.parametrize("second", ["One.\n\nTwo.\n\nThree, whole.", "One.\n\nOther.", "One."])
def test_a_second_attempt_repeats_nothing_or_says_that_it_replaces_the_first(second):
    reply = Reply()
    found = stream(reply, "One.\n\nTwo.\n\nThree", 4)
    for attempt in (second[:2], second):
        reply.restart()
        found += stream(reply, attempt, 3)
    reply.settle(second)
    text = "\n".join(lines_of(found + reply.take(80, final=True)))
    _, note, after = text.rpartition("This one replaces it.")
    assert after.strip() == second
    assert bool(note) == ("whole" not in second)


@pytest.mark.parametrize(
    ("start", "unit"),
    [("", "word "), ("", "- word\n"), ("```\n", "word\n"), ("|h|\n|-|\n", f"|word{' ' * 40}|\n")],
)
def test_the_text_that_is_parsed_grows_in_step_with_the_reply(start, unit, monkeypatch):
    parse, parsed = markdown.parse, []
    monkeypatch.setattr(markdown, "parse", lambda text: parsed.append(len(text)) or parse(text))
    count = 30_000 // len(unit)
    assert " ".join(streamed(start + unit * count, 2_000)).count("word") == count
    assert max(parsed) < 11_000


def test_a_diff_numbers_its_lines_and_is_not_fooled_by_their_text():
    patch = "--- a/q.sql\n+++ b/q.sql\n@@ -9,2 +9,2 @@\n same\n--- gone\n+++ come\n@@ -20 +20 @@\n-"
    lines = lines_of(calls.diff(patch + "日" * 12 + "\n+\x1b[2J\n", 24))
    assert lines[:4] == ["   9   same", "  10 - -- gone", "  10 + ++ come", "   ⋮"]
    assert "".join(lines).count("日") == 12
    assert lines[-1] == "  20 + \\x1b[2J"
    assert max(map(cell_len, lines)) <= 24
