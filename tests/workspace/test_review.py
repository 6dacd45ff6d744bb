import os
import subprocess
import sys

import pytest

from outlast.client import changes
from outlast.errors import Conflict
from outlast.testing import call

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files and hooks")
LINES = "".join(f"line {n}\n" for n in range(1, 31))


def test_undo_reverts_one_session_alone_and_can_be_undone(desk):
    for name in "abc":
        desk.put(name, "old\n")
    a, b = desk.agent("a"), desk.agent("b")
    a.edit("a", "old", "A"), b.edit("b", "old", "B"), desk.put("c", "user\n")
    b.write("made/by/b", "B\n")
    assert desk.outlast("undo", "b").stdout == "restored b\ndeleted made/by/b\n"
    assert [desk.get(name) for name in "abc"] == [b"A\n", b"old\n", b"user\n"]
    assert not (desk.root / "made").exists() and "The user undid your changes in b" in b.told()
    assert b.changed() == {} and b.undo()["files"] == []
    desk.outlast("undo", "b", "--redo")
    assert (desk.get("b"), desk.get("made/by/b")) == (b"B\n", b"B\n")
    assert b.undo(redo=True)["files"] == []


def test_undo_merges_against_later_work_and_shows_overlaps(desk):
    desk.put("f", LINES), desk.put("g", "one\n")
    a, b = desk.agent("a"), desk.agent("b")
    a.edit("f", "line 2\n", "A 2\n"), b.edit("f", "line 3\n", "B 3\n")
    a.edit("f", "line 4\n", "A 4\nA more\n")
    a.edit("g", "one", "two"), b.edit("g", "two", "three")
    assert "B 3" not in a.changed()["f"]["diff"]
    shown = desk.outlast("undo", "a", code=1).stdout
    assert "conflict in g" in shown and "-three\n+one" in shown
    assert desk.get("f").decode() == LINES.replace("line 3\n", "B 3\n")
    assert desk.get("g") == b"three\n"
    a.undo(force=True)
    assert desk.get("g") == b"one\n"
    a.undo(redo=True)
    assert desk.get("g") == b"three\n"


def test_undo_asks_about_what_changed_during_a_command(desk):
    a = desk.agent("a")
    a.python("open('made', 'w'); open('saved', 'w')")
    asked = desk.outlast("undo", "a", code=3).stderr
    assert "made" in asked and "during `python" in asked and desk.get("made") == b""
    assert "no svaed to keep" in desk.outlast("undo", "a", "--keep", "svaed", "-y", code=2).stderr
    desk.outlast("undo", "a", "--keep", "saved", "--yes", ".")
    assert os.listdir(desk.root) == ["saved"]


def test_undo_does_no_more_than_its_preview_showed(desk):
    a = desk.agent("a")
    a.write("one", "")
    through = a.use(changes.preview_undo)["through"]
    a.write("two", "")
    with pytest.raises(Conflict):
        a.undo(through=through)
    assert sorted(os.listdir(desk.root)) == ["one", "two"]


def test_undo_goes_back_to_a_step_of_the_model(desk):
    desk.machine.model([*(call("write", path="f", content=f"{n}\n") for n in (1, 2, 3)), "Done."])
    desk.outlast("run", "count", "--name", "s", "--sandbox", "off")
    assert desk.machine.info("s")["changed_files"] == ["f"]
    assert "-2\n+3\n" in desk.outlast("diff", "s", "--since", "2").stdout
    desk.outlast("undo", "s", "--to", "1")
    assert desk.get("f") == b"1\n"
    assert "only 4 steps" in desk.outlast("undo", "s", "--to", "9", code=2).stderr


def test_undo_swaps_files_and_folders_back(desk):
    desk.put("was-file", "f"), desk.put("was-folder/inner", "i")
    a = desk.agent("a")
    a.python(
        "import shutil; os.remove('was-file'); os.rename('was-folder', 'was-file')\n"
        "open('was-folder', 'w').write('now')"
    )
    assert a.undo()["conflicts"] == []
    assert (desk.get("was-file"), desk.get("was-folder/inner")) == (b"f", b"i")


def test_undo_leaves_the_folders_that_the_user_made(desk):
    (desk.root / "uploads").mkdir()
    desk.put("private/old", "old").parent.chmod(0o700)
    mode = (desk.root / "private").stat().st_mode
    a = desk.agent("a")
    for path in ("uploads/deep/new", "private/new", "own/new"):
        a.write(path, "new")
    a.python("os.remove('private/old')")
    a.undo()
    assert sorted(each.name for each in desk.root.rglob("*")) == ["old", "private", "uploads"]
    assert (desk.root / "private").stat().st_mode == mode


def test_undo_moves_ignored_files_back_from_where_a_command_put_them(desk):
    desk.put(".gitignore", "/app/db\n/app/data\n.env\n/stale\n")
    mine = {name: name.encode() for name in ("app/code", "app/db", "app/data/set", ".env")}
    for name, content in (mine | {"stale/file": b"stale"}).items():
        os.utime(desk.put(name, content), (1e9, 1e9))
    a = desk.agent("a")
    a.python("os.rename('app', 'svc'); os.rename('.env', 'env.bak'); open('.env', 'w').write('x')")
    a.python("import shutil; shutil.rmtree('stale'); os.mkdir('new'); open('new/file', 'w')")
    assert a.undo()["conflicts"] == []
    assert {name: desk.get(name) for name in mine} == mine
    assert sorted(os.listdir(desk.root)) == [".env", ".gitignore", "app"]
    a.undo(redo=True)
    assert [desk.get(name) for name in ("svc/db", "app/db", ".env")] == [b"app/db", None, b"x"]


def test_a_path_counts_from_a_folder_above_the_workspace(desk):
    desk.put("inner/f", "old")
    desk.agent("below", "inner").edit("f", "old", "new")
    assert f"In {desk.root / 'inner'}:" in desk.outlast("undo", "below", "inner/f").stderr
    assert desk.get("inner/f") == b"old"


def test_undo_never_destroys_what_it_has_no_copy_of(desk):
    desk.put("grew", "small")
    a = desk.agent("a")
    note = a.python("for name in ('grew', 'huge'): open(name, 'ab').truncate(11 * 2**20)")
    assert "Undo does not cover grew (larger than 10 MB), huge" in note
    assert list(a.undo(force=True)["uncovered"]) == ["grew", "huge"]
    assert (desk.root / "huge").stat().st_size == 11 * 2**20


@posix_only
def test_the_patch_is_one_that_git_applies(desk):
    desk.repository(
        **{
            "sub/crlf": b"a\r\nb",
            "sub/bin": b"\0\1",
            "sub/gone": "x\n",
            "sub/x": "x\n",
            "sub/cp": b"\xe9\n",
            "sub/kind": "k\n",
        }
    )
    a = desk.agent("a", "sub")
    a.edit("crlf", "a", "A"), a.write('odd "name" é', "1\n"), a.write("two words", "2\n")
    a.shell(r"printf '\0\2' >bin; rm gone kind; chmod +x x; echo z >>cp; :>empty; ln -s x kind")
    desk.git("add", "-A")
    expected = desk.git("write-tree")
    patch = desk.outlast("diff", "a", encoding=None).stdout
    stat = desk.outlast("diff", "a", "--stat").stdout
    assert "9 files changed" in stat and "binary, modified" in stat
    desk.git("reset", "-q", "--hard")
    subprocess.run(
        ["git", "apply", "--index"], input=patch, cwd=desk.root, env=desk.machine.env, check=True
    )
    assert desk.git("write-tree") == expected


def test_prune_frees_old_versions_only_when_asked(own_desk):
    desk = own_desk
    a = desk.agent("a")
    for _ in range(3):
        a.python("open('f', 'wb').write(os.urandom(2**20))")
    assert "3 changes to forget" in desk.outlast("prune", "--days", "0", code=3).stdout
    assert desk.machine.json("prune")[0]["revisions"] == 0 and list(a.changed()) == ["f"]
    assert desk.machine.json("prune", "--days", "0", "--yes")[0]["freed_bytes"] > 2 * 2**20
    kept = desk.get("f")
    assert a.changed() == {}
    a.python("os.remove('f')")
    a.undo()
    assert desk.get("f") == kept


def test_a_delegates_changes_roll_up_into_its_parents(desk):
    scripts = {
        "lead": [call("write", path="own", content="1"), call("delegate", task="help"), "Done."],
        "help": [call("write", path="helped", content="2"), "Helped."],
    }
    desk.machine.model(lambda request: scripts[request.messages[0].text[-4:]][request.step])
    desk.outlast("run", "lead", "--name", "top", "--sandbox", "off")
    files = desk.machine.json("diff", "top", cwd=desk.root)["files"]
    assert [entry["path"] for entry in files] == ["helped", "own"]
    desk.outlast("undo", "top", "--to", "1")
    assert os.listdir(desk.root) == ["own"]


@posix_only
def test_on_a_terminal_diff_is_coloured_and_undo_asks(desk):
    a = desk.agent("tty")
    a.python(r"open('made', 'w').write('text \x1b[2J\n')")
    ours, theirs = os.openpty()
    with open(ours, "r+b", buffering=0) as keyboard, open(theirs, "wb") as terminal:
        desk.outlast("diff", "tty", stdout=terminal, env={"TERM": "xterm"})
        shown = b""
        while b"[2J" not in shown:
            shown += keyboard.read(4096)
        assert b"\x1b[32m+text" in shown and b"\x1b[2J" not in shown
        for answer, code, left in ((b"n\n", 1, ["made"]), (b"y\n", 0, [])):
            keyboard.write(answer)
            assert "[y/N]" in desk.outlast("undo", "tty", stdin=terminal, code=code).stderr
            assert os.listdir(desk.root) == left


def test_a_redo_that_left_files_out_is_finished_before_an_earlier_one_begins(desk):
    desk.put("f", "old\n"), desk.put("g", "old\n"), desk.put("same", "old\n")
    a = desk.agent("a")
    a.write("first", ""), a.undo()
    a.edit("f", "old", "A"), a.edit("g", "old", "A"), a.edit("same", "old", "A"), a.undo()
    desk.put("f", "user\n"), desk.put("same", "A\n")
    assert [each["path"] for each in a.undo(redo=True)["conflicts"]] == ["f"]
    a.undo(redo=True, force=True)
    assert (desk.get("f"), desk.get("g"), desk.get("first")) == (b"A\n", b"A\n", None)
    a.undo(redo=True)
    assert desk.get("first") == b""


def test_undo_merges_a_file_that_has_since_been_ignored_and_changed(desk):
    desk.put("settings", LINES)
    a = desk.agent("a")
    a.python("open('settings', 'ab').write(b'more\\n')")
    desk.put(".gitignore", "settings\n"), a.python("pass")
    desk.put("settings", f"mine\n{LINES}more\n")
    a.undo()
    assert desk.get("settings") == f"mine\n{LINES}".encode()


def test_a_delegates_worktree_has_no_say_in_which_steps_are_undone(desk):
    desk.repository()
    writes = [call("write", path=name, content="") for name in "abcd"]
    scripts = {
        "lead": [*writes[:3], call("delegate", task="help", worktree=True), writes[3], "Done."],
        "help": [writes[0], "Helped."],
    }
    desk.machine.model(lambda request: scripts[request.messages[0].text[-4:]][request.step])
    desk.outlast("run", "lead", "--name", "apart", "--sandbox", "off")
    assert desk.outlast("undo", "apart", "--to", "3").stdout == "deleted d\n"


def test_undo_takes_back_a_change_of_case(desk):
    desk.put("readme", "kept"), desk.put("docs/page", "kept")
    a = desk.agent("a")
    a.python("for n in ('readme', 'docs'): os.rename(n, 'aside'); os.rename('aside', n.upper())")
    assert a.undo()["conflicts"] == []
    assert sorted(os.listdir(desk.root)) == ["docs", "readme"] and a.changed() == {}
    a.undo(redo=True)
    assert sorted(os.listdir(desk.root)) == ["DOCS", "README"]
    assert desk.get("README") == desk.get("DOCS/page") == b"kept"
