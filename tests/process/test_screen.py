"""The emulated screen: what it shows, its repaint, and the short cuts taken through a flood."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outlast.errors import UsageError
from outlast.process.screen import backlog, queries
from outlast.process.screen.emulator import Emulator
from outlast.process.screen.keys import encode_key
from outlast.process.screen.lazy import LazyScreen

PIECES = [
    *["text", "é", "日本", "a long line that wraps round", "\r\n", "x\r\n" * 12, "\r", "\t", "\b"],
    *[
        "\x1b[31m",
        "\x1b[1;38;5;200m",
        "\x1b[m",
        "\x1b[2;3H",
        "\x1b[A",
        "\x1b[K",
        "\x1b[2L",
        "\x1b[M",
    ],
    *["\x1b[H\x1b[2J", "\x1b[?1049h", "\x1b[?1049l", "\x1b[?1h", "\x1b[?1l", "\x1b[?25l", "\x1b="],
    *["\x1b[2;3r", "\x1b[r", "\x1b[S", "\x1bM", "\x1b]0;title\x07", "\x1b[>4;2m"],
]
outputs = st.lists(st.sampled_from(PIECES), max_size=25).map(lambda each: "".join(each).encode())


def emulate(*writes, columns=12, rows=4):
    emulator = Emulator(columns, rows, 3)
    for data in writes:
        emulator.feed(data)
    return emulator


def looks(emulator):
    state = (emulator.cursor, emulator.is_full_screen, emulator.has_application_cursor)
    return emulator.text(())["text"], *state


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("main\x1b[?1049h\x1b[Hother", "other"),
        ("main\x1b[?1049h\x1b[Hother\x1b[?1049l!", "main!"),
        ("a\r\nb\r\nc\x1b[S", "b\nc"),
        ("a\r\nb\x1b[T", "\na\nb"),
        ("a\x1b[3b", "aaaa"),
        ("a\x1b[3;1Hc\x1b[H\x1b[M", "\nc"),
        ("\x1b(0lqk\x1b(Bq", "┌─┐q"),
        ("\x1b[38:2::1:2:3ma\x1b[4:3mb\x1b[>4;2m\x1b[?4m\x1b[2 q\x1bPzz\x1b\\\x1b[=1uc", "abc"),
        ("a\x1b7bc\x1b8d\x1b8e\x1b[s\x1b[C\x1b[uf", "aef"),
        ("abcd\x1b[2D\x1b[K\r\nefgh\x1b[2D\x1b[1K\r\n\x1b[44mij\x1b[2K", "ab\n   h"),
        ("naïve ─ e\u0301", "naïve ─ é"),
        ("kept\x1b[3J", "kept"),
        ("12345678901日", "12345678901\n日"),
        ("a\u200bb\ufe0fc", "abc"),
        ("a\x1b[1;2;3;4Ab\x1b[9Kc", "abc"),
    ],
)
def test_what_programs_send_is_shown_rightly_however_it_is_divided(output, shown):
    data = output.encode()
    assert looks(emulate(data))[0] == shown
    assert looks(emulate(*(data[n : n + 1] for n in range(len(data)))))[0] == shown


@given(outputs, outputs)
@settings(max_examples=120)
def test_a_repaint_leaves_a_viewer_in_the_same_state(before, after):
    original = emulate(before)
    viewer = emulate(b"\x1b[?1049h\x1b[2;3r\x1b[7mjunk", original.repaint())
    for emulator in (original, viewer):
        emulator.feed(after)
    assert looks(viewer) == looks(original)
    assert viewer.repaint().count(b"\x1b[0;") == original.repaint().count(b"\x1b[0;")


@given(outputs, outputs)
@settings(max_examples=120)
def test_shortening_does_not_change_the_screen(earlier, later):
    has_region = emulate(earlier).has_region
    shortened = backlog.shorten(later, 2 * 4 + 3, has_region)
    assert looks(emulate(earlier, shortened)) == looks(emulate(earlier, later))


@given(outputs, outputs)
@settings(max_examples=60)
def test_a_replay_and_the_screen_in_use_need_no_emulation_of_the_backlog(seen, unseen):
    screen, whole = LazyScreen(12, 4), emulate(seen, unseen)
    screen.feed(seen, backlog.is_only_text(seen))
    screen.now()
    screen.feed(unseen, backlog.is_only_text(unseen))
    assert screen.is_full_screen == whole.is_full_screen
    assert looks(emulate(b"\x1b[7mjunk", screen.replay())) == looks(whole)


def test_a_coloured_flood_keeps_its_scrollback_and_the_colours_in_view():
    data = b"\x1b[1m" + b"".join(b"\x1b[3%dm%d\x1b[K\r\n" % (n % 8, n) for n in range(450))
    data = data.replace(b"\r\n", b"\x1b[0;1m\r\n")
    screen, whole = LazyScreen(12, 4), Emulator(12, 4, 500)
    screen.feed(data, backlog.is_only_text(data))
    whole.feed(data)
    assert (screen.now().text(()), screen.now().repaint()) == (whole.text(()), whole.repaint())


@pytest.mark.parametrize(
    "query", ["[6n", "[?6n", "[c", "[>0c", "[=c", "[>q", "[?u", "[?2026$p", "[18t", "]11;?\a"]
)
def test_the_quick_look_for_queries_misses_none(query):
    data = b"text\x1b" + query.encode()
    assert queries.QUERIES.search(data)
    assert queries.may_ask(data)
    assert not queries.may_ask(b"\x1b[?25l\x1b[1;2Hnot a question\x1b[K")


@pytest.mark.parametrize("opening", [b"\x1b]52;", b"\x1b]052;", b"\x1b]00"])
def test_a_request_for_the_clipboard_is_given_another_number(opening):
    assert queries.without_clipboard(opening).startswith(b"\x1b]99999")
    assert queries.without_clipboard(b"\x1b]0;title\a") == b"\x1b]0;title\a"


@pytest.mark.parametrize(
    "endless", [b"\x1b[" + b"1" * 10**6, b"\x1b[?" + b"47;" * 300_000], ids="12"
)
def test_a_sequence_with_no_end_does_not_hold_the_keeper_up(endless):
    """A pattern that backtracks would take half an hour over either."""
    data = b"\x1b[r" + endless
    assert backlog.shorten(data, 3, False) == data
    assert not backlog.ends_on_full_screen(data, False)


def test_a_flood_shortens_to_its_modes_and_last_lines():
    flood = b"\x1b[?1h\x1b[32m" + b"line\r\n" * 100_000
    assert backlog.shorten(flood, 3, False) == b"\x1b[?1h\x1b[32m" + b"\r\nline" * 2 + b"\r\n"


@pytest.mark.parametrize("unit", [b"\x1b[32mline\x1b[m\r\n", b"\rprogress", b"\x1b[3;3Hcell"])
def test_a_flood_of_any_kind_leaves_the_right_screen(unit):
    before, after = b"\x1b[?1049h\x1b[?1hheading\r\n", b"\r\nend"

    async def flood():
        screen = LazyScreen(12, 4)
        for data in (before, *[unit * 4000] * 200, after):
            screen.feed(data, backlog.is_only_text(data))
        return await screen.soon()

    assert looks(asyncio.run(flood())) == looks(emulate(before, unit * 10, after))


@given(st.lists(st.sampled_from([*b"\x1b[]?;:0159HJKLMPrmhlb\x07\n\xe6\xff "]), max_size=60))
def test_any_bytes_can_be_emulated(codes):
    emulator = emulate(bytes(codes))
    emulator.resize(5, 2)
    assert len(emulator.text(())["text"].split("\n")) <= 2
    assert emulator.repaint()


def test_shrinking_keeps_the_cursors_line():
    emulator = emulate(b"one\r\ntwo", rows=10)
    emulator.resize(12, 3)
    assert looks(emulator)[:2] == ("one\ntwo", (2, 4))
    emulator.feed(b"\r\nthree")
    emulator.resize(4, 2)
    assert looks(emulator)[0] == "two\nthre"


def test_a_secret_is_masked_where_it_wraps():
    assert (
        emulate(b"key: sk-0123456789!").text(["sk-0123456789"])["text"] == "key: *******\n******!"
    )


def test_fresh_text_is_what_followed_the_last_input():
    emulator = emulate(b"old\r\n> ")
    emulator.set_mark(after_this_line=True)
    emulator.feed(b"echo\r\n1\r\n2\r\n3\r\n4\r\n> ")
    assert emulator.text(())["fresh"] == "1\n2\n3\n4\n> "


def test_keys_follow_the_programs_mode_and_common_spellings():
    assert (encode_key("Up", False), encode_key("ArrowUp", True)) == ("\x1b[A", "\x1bOA")
    assert {encode_key(name, False) for name in ("Ctrl-C", "ctrl+c", "C-c", "^C")} == {"\x03"}
    with pytest.raises(UsageError, match="Enter"):
        encode_key("Hyper", False)
