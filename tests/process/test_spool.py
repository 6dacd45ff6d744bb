import os
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outlast.home import Home
from outlast.process import claims, spool
from outlast.process.identity import own_identity
from outlast.process.redaction import MASK, Redactor


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    (folder / "spools").mkdir()
    return Home(folder)


def store(home, *writes, head_bytes=1_000_000):
    claims.drop(home, "c", keep_output=False)
    writer = spool.SpoolWriter(claims.path(home, "c", "out"), head_bytes, ())
    for data in writes:
        writer.write(data)
    writer.close()


@given(
    st.lists(st.text("abc", min_size=2, max_size=5), min_size=1, max_size=3),
    st.lists(st.text("abc ", max_size=6), max_size=10),
)
@settings(max_examples=120)
def test_redaction_does_not_depend_on_where_writes_divide(secrets, writes):
    redactor = Redactor(secrets)
    stored = b"".join(redactor.feed(each.encode()) for each in writes) + redactor.feed(b"", True)
    longest_first = "|".join(sorted(secrets, key=len, reverse=True))
    assert stored == re.sub(longest_first, MASK.decode(), "".join(writes)).encode()


def test_only_what_may_begin_a_secret_is_held_back():
    assert Redactor(["sk-secret"]).feed(b"prompt> ") == b"prompt> "
    assert Redactor(["sk-secret"]).feed(b"key sk-se") == b"key "


@given(st.binary(max_size=300), st.integers(2, 100), st.integers(2, 10), st.integers(1, 400))
def test_any_bytes_give_short_plain_text(home, data, limit_bytes, limit_lines, head_bytes):
    store(home, data, head_bytes=head_bytes)
    output = spool.summarize(home, "c", limit_bytes, limit_lines)
    assert not re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", output.text)
    assert output.total_bytes == len(data)
    assert 0 <= len(data) - output.dropped_bytes <= limit_bytes
    assert output.text.count("\n") <= limit_lines + 2


def test_escape_sequences_go_and_text_stays(home):
    store(home, b"\x1b[1;31mred\x1b[0m\r\n\x1b]0;title\x07\x1b(B\xc3\xa9\0\xff\n")
    assert spool.summarize(home, "c", 100, 10).text == "red\né\ufffd\n"


def test_long_output_keeps_whole_lines_at_both_ends(home):
    data = b"".join(b"line %d\n" % number for number in range(300_000))
    store(home, data, head_bytes=1000)
    output = spool.summarize(home, "c", 10_000, 4)
    head, tail = "line 0\nline 1\n", "line 299998\nline 299999\n"
    assert output.dropped_bytes == len(data) - len(head + tail)
    assert output.text == f"{head}[... {output.dropped_bytes:,} bytes left out ...]\n{tail}"
    assert spool.summarize(home, "c", 100, 4, offset=len(data) - len(tail)).text == tail
    assert spool.summarize(home, "c", 100, 4, offset=len(data)).text == ""
    assert spool.summarize(home, "c", 100, 4, offset=5000).text.startswith("[... ")


def test_reading_gives_the_head_then_skips_to_the_tail(home):
    data = bytes(range(251)) * 15_000
    store(home, data[:777], data[777:], head_bytes=1000)
    offset, kept = 0, b""
    while (read := spool.read(home, "c", offset, 100_000))[0]:
        kept, offset = kept + read[0], read[1]
    assert (offset, kept) == (len(data), data[:1000] + data[-spool.TAIL_BYTES :])


def test_a_full_disk_keeps_the_newest_output_until_there_is_room(tmp_path):
    # With its folder missing, every write fails as it would on a full disk.
    writer = spool.SpoolWriter(str(tmp_path / "later" / "out"), 1_000_000, ())
    for data in (b"x" * 100_000, b"end"):
        writer.write(data)
    assert (writer.total_bytes, writer.unstored_bytes) == (0, 100_003)
    (tmp_path / "later").mkdir()
    writer.write(b"", last=True)
    writer.close()
    mark = b"\n[... 34,467 bytes lost to a full disk ...]\n"
    assert (tmp_path / "later" / "out").read_bytes() == mark + b"x" * 65_533 + b"end"
    assert writer.unstored_bytes == 0


def test_only_outputs_that_nobody_has_collected_are_synced(home, monkeypatch):
    ledger, synced = claims.Ledger(home, own_identity()), []
    for name in ("collected", "waiting"):
        ledger.claim(name)
        Path(claims.path(home, name, "out")).write_bytes(name.encode())
        ledger.record_exit(name, {"code": 0})
    claims.drop(home, "collected", keep_output=True)
    monkeypatch.setattr(claims.disk, "sync_file", lambda file: synced.append(os.read(file, 7)))
    ledger.sync(exited_by=0)
    assert (synced, ledger.is_synced) == ([], False)
    ledger.sync()
    assert (synced[0], len(synced), ledger.is_synced) == (b"waiting", 2, True)
    for name in ("collected", "waiting"):
        claims.drop(home, name, keep_output=False)


def test_pruning_bounds_dropped_outputs_and_spares_claimed_ones(home, monkeypatch):
    monkeypatch.setattr(claims, "KEPT_OUTPUT_BYTES", 25)
    for name in "abcde":
        with open(claims.path(home, name, "out"), "wb") as file:
            file.write(b"x" * 10)
    claims.drop(home, "c", keep_output=False)
    open(claims.path(home, "a", "claim"), "wb").close()
    claims.prune(home)
    assert spool.size(home, "a") == 10
    assert sum(spool.size(home, name) for name in "bde") == 20
