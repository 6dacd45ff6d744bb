import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlast.errors import ToolError
from outlast.workspace import patches, text
from outlast.workspace.contents import Contents
from outlast.workspace.editing import replace
from outlast.workspace.merge import merge
from outlast.workspace.rule import decide
from outlast.workspace.versions import USER, Author, Change, Revision


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nB\nc\n", b"a\r\nB\nc\r\nd\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc\n", "a\nnew\nb\nc\n", b"a\r\nnew\nb\nc\r\n"),
        (b"a\r\nb\r\n", "a", "a\nmore", b"a\r\nmore\r\nb\r\n"),
        (b"a\r\nb\r\n", "\nb", "\nc", b"a\r\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "a\r\nc", b"a\r\nc\r\n"),
        (b"a\rb\r", "a\nb", "a\nx\nb", b"a\rx\rb\r"),
        (b"caf\xe9 = 1\n", "caf\ufffd = 1", "caf\ufffd = 2", b"caf\xe9 = 2\n"),
        (b"x\xe9\ny\n", "x\ufffd\ny", "new\nx\ufffd\ny", b"new\nx\xe9\ny\n"),
        (b"M\xfcl, Jos\xe9", "M\ufffdl, Jos\ufffd", "Jos\ufffd, M\ufffdl", b"Jos\xe9, M\xfcl"),
        (b"a\xe4 1\nb\xf6 1", "a\ufffd 1\nb\ufffd 1", "b\ufffd 2", b"b\xf6 2"),
        (b"x: \xe4 \xf6", "x: \ufffd \ufffd", "y: \ufffd \ufffd!", b"y: \xe4 \xf6!"),
        ("\ufeffa😀".encode("utf-16-be"), "a", "é", "\ufeffé😀".encode("utf-16-be")),
    ],
)
def test_replacing_keeps_every_other_byte(before, old, new, after):
    assert replace(before, old, new) == (after, 1)


@given(
    st.lists(
        st.tuples(
            st.sampled_from([b"", b"same", b"caf\xe9", b"\xc3\xa9", b"\ttab\x0c"]),
            st.sampled_from([b"\n", b"\r\n"]),
        ),
        max_size=6,
    ),
    st.integers(0, 6),
    st.sampled_from([b"", b"\xef\xbb\xbf"]),
)
def test_whatever_is_read_can_be_written_back_with_one_word_changed(lines, place, mark):
    parts = [line + ending for line, ending in lines]
    data = mark + b"".join([*parts[:place], b"WORD", *parts[place:]])
    shown = text.plain(text.decode(data)[1])
    wanted = data.replace(b"WORD", b"OTHER")
    assert replace(data, shown, shown.replace("WORD", "OTHER"))[0] == wanted
    assert text.rewrite(data, shown.replace("WORD", "OTHER")) == wanted


@pytest.mark.parametrize(
    ("old", "why"),
    [
        ("total", "matches 2 places, at lines 2, 3"),
        ("def f():\n    total = 1", "Line 2 differs in its indentation"),
        ("return  total", "Line 3 differs in its spacing"),
        ("DEF F():", "Line 1 differs in letter case"),
        ("def f():\n\ttotal = 2\n\treturn total", "Line 2 differs from column 10"),
        ("\treturn totals + 1", "starts at line 3"),
        ("something else entirely", "Nothing in it is close"),
    ],
)
def test_a_miss_says_why(old, why):
    with pytest.raises(ToolError, match=why):
        replace(b"def f():\n\ttotal = 1\n\treturn total\n", old, "x")


def test_new_letters_are_refused_where_the_encoding_is_unknown():
    with pytest.raises(ToolError, match="not UTF-8"):
        replace(b"caf\xe9\nx\n", "x", "ü")
    with pytest.raises(ToolError, match="which old"):
        replace(b"f\xfcr\nf\xe5r\n", "f\ufffdr\nf\ufffdr", "f\ufffdr!")
    assert text.rewrite(b"caf\xe9\n", "café\n") == "café\n".encode()


def letters(word):
    return "".join(f"{letter}\n" for letter in word).encode()


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        ("abc", "Abc", "aBc", "ABc"),
        ("abc", "ABc", "aBC", "ABC"),
        ("xa", "xab", "x", "xb"),
        ("abc", "ac", "abcd", "acd"),
        ("abc", "aXc", "aYc", None),
        ("abc", "abcX", "abcY", None),
        ("abc", "ac", "aBc", None),
        ("abc", "aXNc", "abNc", None),
    ],
)
def test_merging(base, ours, theirs, merged):
    for one, other in ((ours, theirs), (theirs, ours)):
        result = merge(letters(base), letters(one), letters(other))
        assert (None if result.overlaps else result.data) == (merged and letters(merged))


def test_merging_wide_and_binary_files():
    wide = [side.encode("utf-16") for side in ("a\nb\n", "A\nb\n", "a\nB\n")]
    assert merge(*wide) == ("A\nB\n".encode("utf-16"), [])
    assert merge(b"\0a\nb\n", b"\0A\nb\n", b"\0a\nB\n").overlaps
    assert merge(b"a\n", b"A", b"a\nb\n").overlaps


EDITS = st.lists(st.sampled_from(["keep", "keep", "change", "drop", "add"]), min_size=6, max_size=6)


@given(EDITS, EDITS)
def test_a_clean_merge_loses_and_repeats_no_line(our_edits, their_edits):
    def edited(edits, mark):
        outcomes = {"keep": ["{n}"], "change": ["{m}{n}"], "drop": [], "add": ["{n}", "{m}+{n}"]}
        return [f.format(n=n, m=mark) for n, edit in enumerate(edits) for f in outcomes[edit]]

    base, ours, theirs = list("012345"), edited(our_edits, "o"), edited(their_edits, "t")
    result = merge(letters(base), letters(ours), letters(theirs))
    if not result.overlaps:
        kept = set(ours) & set(theirs) | (set(ours) | set(theirs)) - set(base)
        assert sorted(result.data.decode().split()) == sorted(kept)
    if all("keep" in pair for pair in zip(our_edits, their_edits, strict=True)) and not (
        {"add", "drop"} & {*our_edits, *their_edits}
    ):
        assert not result.overlaps


ONE, TWO = "100644:1", "100644:2"


@pytest.mark.parametrize(
    ("seen", "current", "author", "verdict"),
    [
        (ONE, ONE, None, "publish"),
        (ONE, "100755:1", USER, "publish"),
        ("", "", None, "publish"),
        ("", ONE, None, "unread"),
        ("", ONE, Author("command", "me"), "publish"),
        (ONE, TWO, Author("command", "me"), "publish"),
        (ONE, TWO, Author("job", "me"), "merge"),
        (ONE, TWO, Author("undo", "me"), "merge"),
        (ONE, TWO, Author("tool", "other"), "merge"),
        (ONE, "", USER, "deleted"),
    ],
)
def test_the_write_rule(seen, current, author, verdict):
    history = [Revision(2, "", 0, author, [Change("f", seen, current)])] if author else []
    assert decide(seen, current, history, "me") == verdict


@given(*[st.lists(st.sampled_from(["a\n", "b\n", "c\n", "\n"]), max_size=30)] * 2)
def test_a_shown_difference_turns_the_old_text_into_the_new(old, new):
    contents = Contents(lambda version: b"")
    versions = [contents.add(0o644, "".join(lines).encode()) for lines in (old, new)]
    made, done = [], 0
    for line in patches.readable(contents, Change("f", *versions)).splitlines(True)[2:]:
        if span := re.match(r"@@ -(\d+)(,0)?", line):
            start = int(span[1]) - (not span[2])
            made, done = made + old[done:start], start
        if line[0] in " -":
            assert old[done] == line[1:]
            done += 1
        if line[0] in " +":
            made.append(line[1:])
    assert made + old[done:] == new


def test_an_edit_that_matches_everywhere_is_refused_before_it_fills_memory():
    with pytest.raises(ToolError, match="matches over 100 places"):
        replace(b"a" * 10_000, "aa", "b")
    with pytest.raises(ToolError, match="larger than 10 MB"):
        replace(b"a" * 10_000, "a", "b" * 2000, everywhere=True)
