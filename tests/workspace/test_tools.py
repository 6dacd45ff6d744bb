import base64
import os
import sys

import psutil
import pytest

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


def test_read_pages_through_a_long_file(desk):
    desk.put("long", "".join(f"line {n}\n" for n in range(1, 2501)))
    a = desk.agent("a")
    first = a.read("long")
    assert first.endswith("line 2000\n[Lines 1-2000 of 2500. Continue with offset=2001.]")
    assert a.read("long", offset=2499) == "line 2499\nline 2500\n"
    assert a.read("long", offset=7, limit=1).startswith("line 7\n[Lines 7-7 ")
    assert "has 2500 lines" in a.fails("read", path="long", offset=2501)


def test_read_answers_usefully_for_what_is_not_ordinary_text(desk):
    png = b"\x89PNG\r\n\x1a\n" + bytes(20)
    desk.put("shot.dat", png)
    desk.put("program", b"\x7fELF\0\0")
    desk.put("one-line", "é" * 200_000)
    desk.put("big.log", b"entry\n" * 2_000_000)
    desk.put("src/Main.py", "")
    a = desk.agent("a")
    (image,) = a.attempt("read", path="shot.dat")["images"]
    assert (image["media_type"], base64.b64decode(image["base64"])) == ("image/png", png)
    assert "is binary (6 bytes)" in a.read("program")
    assert len(a.read("one-line").encode()) < 50_200
    assert a.read("big.log", offset=9000, limit=2).startswith("entry\nentry\n[Lines 9000-9001.")
    assert "src/\n" in a.read(".") + "\n"
    assert a.read("src/Main.py") == "[The file is empty.]"
    assert "Its folder has Main.py" in a.fails("read", path="src/mian.py")
    assert "another name" in a.fails("read", path="a\0b")


@pytest.mark.skipif(sys.platform != "linux", reason="needs FIFOs and names that are not UTF-8")
def test_a_fifo_and_an_odd_name_hurt_nothing(desk):
    os.mkfifo(desk.root / "pipe")
    a = desk.agent("a")
    assert "pipe" in a.fails("read", path="pipe")
    assert "not a regular file" in a.fails("write", path="pipe", content="x")
    a.python(r"open(b'caf\xe9\n.txt', 'w').write('needle')")
    assert r"caf\xe9\n.txt" in a.read(".")
    assert a.ok("search", pattern="needle") == r"caf\xe9\n.txt:1:needle"
    assert list(a.changed()) == [r"caf\xe9\n.txt"]
    a.undo()
    assert os.listdir(desk.root) == ["pipe"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"\xef\xbb\xbffoo\r\nbar\r\nbaz", b"\xef\xbb\xbfFOO\r\nbar\r\nbaz"),
        (b"caf\xe9\nfoo\nbar \x80\n", b"caf\xe9\nFOO\nbar \x80\n"),
        ("é\r\nfoo\r\nbar".encode("utf-16"), "é\r\nFOO\r\nbar".encode("utf-16")),
    ],
    ids=["bom-crlf", "cp1252", "utf-16"],
)
def test_an_edit_changes_no_other_byte(desk, before, after):
    desk.put("f", before)
    a = desk.agent("a")
    result = a.attempt("edit", path="f", old="foo\nbar", new="FOO\nbar")
    assert desk.get("f") == after
    assert "-foo\n+FOO\n" in result["diff"]


@posix_only
def test_modes_and_links_survive_and_no_link_leads_out(desk):
    desk.put("run.sh", "echo a\n").chmod(0o755)
    outside = desk.put("../outside/secret", "a\n")
    desk.link("alias", "run.sh")
    desk.link("exit", outside)
    desk.link("door", outside.parent)
    a = desk.agent("a")
    a.edit("alias", "echo a", "echo b")
    assert (desk.root / "alias").is_symlink()
    assert desk.get("run.sh") == b"echo b\n"
    assert (desk.root / "run.sh").stat().st_mode & 0o777 == 0o755
    for path in ("exit", "door/secret", "../outside/secret", str(outside)):
        assert "outside the workspace" in a.fails("edit", path=path, old="a", new="b")
    assert "outside the workspace" in a.fails("write", path="door/new", content="")
    a.ok("write", path="exit", delete=True)
    assert os.listdir(outside.parent) == ["secret"] and outside.read_bytes() == b"a\n"


@posix_only
def test_a_link_swapped_in_while_a_write_waits_is_not_followed(desk):
    desk.put("d/f", "old\n")
    outside = desk.put("../outside/f", "old\n")
    a, b = desk.agent("a"), desk.agent("b")
    swap = "while [ ! -e go ]; do sleep 0.01; done; rm -r d; ln -s ../outside d"
    running = a.start("shell", command=swap)
    desk.machine.wait_state(a.id, "working")
    waiting = b.start("edit", path="d/f", old="old", new="new")
    b.wait_until_waiting()
    desk.put("go", "")
    a.finish(running)
    assert b.finish(waiting)["failed"]
    assert outside.read_bytes() == b"old\n"


def test_hard_links_are_one_file(desk):
    os.link(desk.put("one", "a\n"), desk.root / "two")
    a = desk.agent("a")
    a.read("one")
    a.write("two", "b\n")
    assert desk.get("one") == b"b\n"
    assert (desk.root / "one").samefile(desk.root / "two")
    a.python("open('one', 'ab').write(b'c')")
    assert [entry["added"] for entry in a.changed().values()] == [2, 2]


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid(), reason="only root gives files away")
def test_a_file_keeps_its_owner(desk):
    os.chown(path := desk.put("f", "old\n"), 1234, 5678)
    desk.agent("a").edit("f", "old", "new")
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_spellings_of_a_path_are_one_file(desk):
    real = desk.put("Dir/a.txt", "0")
    spellings = [str(real), "./Dir//a.txt", "Dir/../Dir/a.txt"]
    if (desk.root / "DIR").exists():
        spellings.append("dir/A.TXT")
    if sys.platform == "win32":
        spellings += [real.as_posix().lower(), rf"\\?\{real}", r"Dir\a.txt"]
    a = desk.agent("a")
    a.read("Dir/a.txt")
    for spelling in spellings:
        assert a.write(spelling, spelling) == "Wrote Dir/a.txt."
    assert list(a.changed()) == ["Dir/a.txt"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the host's memory map")
def test_everyday_calls_do_not_load_libgit2(own_desk):
    own_desk.repository(f="line\n" * 5000 + "old\n")
    a = own_desk.agent("a")
    a.read("f"), a.edit("f", "old", "new"), a.write("g", "line\n" * 5000), a.shell("echo >>f")
    host = psutil.Process(own_desk.machine.call("host.status")["pid"])
    assert not [part.path for part in host.memory_maps() if "git2" in part.path]


def test_an_unread_file_is_never_overwritten_or_deleted(desk):
    desk.put("f", "precious\n")
    desk.put("g", "other\n")
    a = desk.agent("a")
    assert "not read" in a.fails("write", path="f", content="x")
    assert "not read" in a.fails("write", path="f", delete=True)
    assert "not read" in a.fails("write", path="f", rename_from="g")
    a.edit("f", "precious", "dear")
    assert "not read" in a.fails("write", path="f", content="x")
    a.read("f")
    a.ok("write", path="f", rename_from="g")
    assert (desk.get("f"), desk.get("g")) == (b"other\n", None)
    a.undo()
    assert (desk.get("f"), desk.get("g")) == (b"precious\n", b"other\n")


def test_bad_requests_name_their_cause(desk):
    desk.put("d/f", "x\n")
    desk.put(".git/HEAD", "x\n")
    a = desk.agent("a")
    assert "exactly one" in a.fails("write", path="f")
    assert "exactly one" in a.fails("write", path="f", content="x", delete=True)
    assert "is a folder" in a.fails("write", path="d", content="x")
    assert "git's own" in a.fails("write", path=".git/HEAD", content="x")
    assert "d/f/g" in a.fails("write", path="d/f/g", content="x")
    assert "Create it with `write`" in a.fails("edit", path="nothing", old="a", new="b")
    assert desk.get("d/f") == b"x\n"


def test_search_finds_lines_and_files_and_is_bounded(desk):
    desk.put(".gitignore", "build/\n")
    desk.put("src/a.py", "one\r\nneedle = 1\r\n")
    desk.put("src/b.txt", "-needle\n")
    desk.put("build/a.py", "needle\n")
    desk.put(".github/ci.yml", "needle\n")
    desk.put("many", "hay\n" * 5000 + "straw" * 100_000)
    a = desk.agent("a")
    assert a.ok("search", pattern="needle").splitlines() == [
        ".github/ci.yml:1:needle",
        "src/a.py:2:needle = 1",
        "src/b.txt:1:-needle",
    ]
    assert a.ok("search", pattern="= 1$", glob="*.py") == "src/a.py:2:needle = 1"
    assert a.ok("search", pattern="-needle", path="src") == "src/b.txt:1:-needle"
    assert a.ok("search", pattern="needle", path="build") == "build/a.py:1:needle"
    assert a.ok("search", glob="src/*") == "src/a.py\nsrc/b.txt"
    assert "build" not in a.ok("search", glob="**/*")
    desk.put("a-late-nul", b"straw\n" + b"-" * 200_000 + b"\0")
    assert all(
        x.startswith(("many:", "a-late-nul:1")) for x in a.ok("search", pattern="straw").split("\n")
    )
    assert a.ok("search", pattern="hay").count("\n") == 200
    assert len(a.ok("search", pattern="straw")) < 700
    assert "unclosed group" in a.fails("search", pattern="(")
    assert "No matches" in a.ok("search", pattern="absent")


def test_python_never_runs_the_bytecode_of_the_version_before_a_quick_edit(desk):
    source, a = desk.put("module.py", "value = 1\n"), desk.agent("a")
    times = (later := source.stat().st_mtime + 1000, later)  # both versions get the same second
    show = "import sys; sys.path.insert(0, '.'); import module; print(module.value)"
    os.utime(source, times)
    assert a.python(show).strip() == "1" and os.listdir(desk.root / "__pycache__")
    a.edit("module.py", "1", "2")
    os.utime(source, times)
    assert a.python(show).strip() == "2"


def test_search_matches_text_as_read_shows_it(desk):
    desk.put("f", b'name = "Jos\xe9"\r\nage = 3\r\n')
    a = desk.agent("a")
    for pattern in ('= ".*"$', "Jos\ufffd", r'"\nage', '"\nage', r"[.*\n=] [^\n]"):
        assert a.ok("search", pattern=pattern).startswith('f:1:name = "Jos\ufffd"'), pattern
    assert "No matches" in a.ok("search", pattern=r"name\.+|\\n")


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="needs Linux's extended attributes")
def test_an_edit_keeps_extended_attributes(desk):
    path = desk.put("tagged", "old\n")
    try:
        os.setxattr(path, "user.origin", b"kept")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    a = desk.agent("a")
    a.ok("read", path="tagged")
    a.ok("edit", path="tagged", old="old", new="new")
    assert (path.read_text("utf-8"), os.getxattr(path, "user.origin")) == ("new\n", b"kept")


def test_the_home_is_hidden_from_read_and_search(desk):
    marker = desk.put(os.path.join(desk.machine.home.path, "marker.txt"), "in the home\n")
    desk.put(desk.machine.folder / "marker.txt", "beside the home\n")
    a = desk.agent("a")
    assert "forbids" in a.fails("read", path=str(marker))
    found = a.ok("search", pattern="the home", glob="**/marker.txt", path=str(desk.machine.folder))
    assert "beside the home" in found and "in the home" not in found
