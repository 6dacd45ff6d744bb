import os
import sys

import pytest
from support.machine import files_holding, wait_for

needs_sh = pytest.mark.skipif(sys.platform == "win32", reason="the commands are for a POSIX shell")
LINES = "".join(f"line {n}\n" for n in range(1, 31))
GATE = "import time\nopen('began', 'w')\nwhile not os.path.exists('go'): time.sleep(0.01)\n"


def changed(text, *numbers, by):
    for number in numbers:
        text = text.replace(f"line {number}\n", f"{by} {number}\n")
    return text


def test_stale_writes_merge_and_overlaps_name_the_other_session(desk):
    desk.put("f", LINES)
    a, b = desk.agent("alice"), desk.agent("bob")
    a.read("f"), b.read("f")
    a.edit("f", "line 2\n", "A 2\n")
    assert "merged with a change by alice" in b.write("f", changed(LINES, 25, by="B"))
    # Bob still writes from memory, without Alice's line.
    b.write("f", changed(LINES, 25, 26, by="B"))
    both = changed(changed(LINES, 25, 26, by="B"), 2, by="A")
    assert desk.get("f").decode() == both

    a.edit("f", "line 9\n", "A 9\n")
    for refusal in (
        b.fails("write", path="f", content=changed(LINES, 9, 25, 26, by="B")),
        b.fails("edit", path="f", old="line 9\n", new="B 9\n"),
    ):
        assert "Conflict: f was changed by alice" in refusal and "+A 9" in refusal
    assert desk.get("f").decode() == changed(both, 9, by="A")
    b.write("f", b.read("f").replace("A 9", "A and B 9"))
    assert b"A and B 9" in desk.get("f")


def test_the_users_edit_survives_a_stale_write_even_in_an_ignored_file(desk):
    desk.put(".gitignore", "local/\n")
    desk.put("local/f", LINES)
    a = desk.agent("a")
    a.read("local/f")
    desk.put("local/f", changed(LINES, 3, by="user"))
    assert "by the user" in a.write("local/f", changed(LINES, 20, by="A"))
    assert desk.get("local/f").decode() == changed(changed(LINES, 3, by="user"), 20, by="A")
    a.undo()
    assert desk.get("local/f").decode() == changed(LINES, 3, by="user")


def test_a_write_takes_no_credit_for_what_the_user_did_around_it(desk):
    desk.put("old/gone", "x"), desk.put("linked", "x")
    a = desk.agent("a")
    a.read("linked"), a.write("first", "")
    desk.put("new/deep/users", "u"), desk.put("users", "u")
    (desk.root / "old/gone").unlink(), (desk.root / "old").rmdir()
    a.write("new/deep/own", ""), a.write("old/own", "")
    os.link(desk.root / "linked", desk.root / "twin")
    a.write("linked", "y")
    assert list(a.changed()) == ["first", "linked", "new/deep/own", "old/own", "twin"]
    a.undo()
    left = [desk.get(name) for name in ("new/deep/users", "users", "old/gone", "twin")]
    assert left == [b"u", b"u", None, b"x"]


def test_a_glance_at_a_few_lines_does_not_license_a_stale_write(desk):
    desk.put("f", LINES)
    a, b = desk.agent("a"), desk.agent("b")
    b.read("f")
    a.edit("f", "line 30\n", "A 30\n")
    b.read("f", limit=2)
    b.write("f", changed(LINES, 1, by="B"))
    assert desk.get("f").decode() == changed(changed(LINES, 1, by="B"), 30, by="A")


def test_a_file_that_another_deleted_is_not_brought_back_unawares(desk):
    desk.put("f", "x\n")
    a, b = desk.agent("alice"), desk.agent("b")
    b.read("f")
    a.ok("write", path="g", rename_from="f")
    assert "deleted or renamed by alice" in b.fails("write", path="f", content="y\n")
    b.fails("read", path="f")
    b.write("f", "y\n")


def test_a_session_never_conflicts_with_its_own_commands(desk):
    desk.put("f", "a\n")
    a = desk.agent("a")
    a.read("f")
    a.python("open('f', 'w').write('formatted'); open('new', 'w').write('made')")
    a.write("f", "b\n"), a.write("new", "c\n")
    assert (desk.get("f"), desk.get("new")) == (b"b\n", b"c\n")


def test_writers_wait_in_order_and_see_who_holds_the_lease(desk):
    desk.put("sub/f", "")
    a, b, c = desk.agent("alice"), desk.agent("b", "sub"), desk.agent("c")
    running = a.start("shell", command=a.python_command(GATE))
    wait_for(lambda: desk.get("began") is not None)
    second = b.start("write", path="f", content="b")
    assert "held by alice (python" in b.wait_until_waiting()
    third = c.start("edit", path="sub/f", old="b", new="bc")
    c.wait_until_waiting()
    assert "began" in desk.agent("reader").read(".")
    desk.put("go", "")
    assert not any(
        agent.finish(call).get("failed") for agent, call in ((a, running), (b, second), (c, third))
    )
    assert desk.get("sub/f") == b"bc"
    assert (list(b.changed()), list(c.changed())) == (["f"], ["sub/f"])


@needs_sh
def test_discarded_work_comes_back_and_both_are_told(desk):
    desk.repository(shared=LINES, gone="x\n")
    a, b = desk.agent("alice"), desk.agent("bob")
    b.edit("shared", "line 2\n", "B 2\n"), b.write("new/b", "b\n")
    b.shell("rm gone")
    for _ in range(2):
        a.edit("shared", "line 9\n", "A 9\n"), a.write("a", "a\n")
        result = a.shell("git reset --hard; git clean -fd")
        assert "work of bob" in result and "put back" in result and "overwrote" not in result
        assert desk.get("shared").decode() == changed(LINES, 2, by="B")
        assert (desk.get("new/b"), desk.get("gone"), desk.get("a")) == (b"b\n", None, None)
        a.fails("read", path="a")
    assert "alice ran `git reset --hard; git clean -fd`" in b.told() and "It is back" in b.told()
    assert list(b.changed()) == ["gone", "new/b", "shared"]
    assert a.changed() == {}


@needs_sh
def test_work_comes_back_across_overlapping_workspaces(desk):
    desk.repository(**{"sub/f": "old\n"})
    a, b = desk.agent("a"), desk.agent("bob", "sub")
    b.edit("f", "old", "new")
    assert "work of bob" in a.shell("git checkout .")
    assert desk.get("sub/f") == b"new\n"


@needs_sh
def test_stash_branches_renames_and_formatters_stand(desk):
    desk.repository(f="x=1\n", other="o\n")
    a, b = desk.agent("alice"), desk.agent("bob")
    b.edit("f", "x=1", "x=2")
    a.shell("git stash")
    assert desk.get("f") == b"x=1\n"
    a.shell("git stash pop")
    assert "overwrote work of bob" in a.shell("echo 'x = 2' > f")
    assert desk.get("f") == b"x = 2\n" and "overwritten while alice ran" in b.told()
    a.undo()
    assert desk.get("f") == b"x=2\n"
    a.shell("mv f g")
    assert desk.get("f") is None
    a.shell("mv g f; git switch -qc side; git commit -qam Side")
    a.shell("git switch -q main")
    assert desk.get("f") == b"x=1\n"
    a.shell("git merge -q side")
    a.shell("git rm -q f")  # Bob's work is committed by now
    assert desk.get("f") is None


@needs_sh
def test_a_session_that_works_alone_notices_nothing(desk):
    desk.repository(f="one\n", g="one\n")
    a = desk.agent("a")
    a.read("f"), a.edit("f", "one", "two")
    for command in (
        "git stash -q && git switch -qc side && git stash pop -q && git commit -qam Two",
        "git switch -q main && echo main >g && git commit -qam Main",
        "git switch -q side && git rebase -q main",
        "echo junk >f; touch h",
        "git checkout -q . && git clean -fdq",
    ):
        assert a.shell(command) == "(no output)"
    assert (desk.get("f"), desk.get("g"), desk.get("h")) == (b"two\n", b"main\n", None)
    assert a.write("f", "three\n") == "Wrote f." and a.told() == ""


@needs_sh
def test_nobody_hears_of_changes_to_committed_work_of_a_session_that_is_done(desk):
    desk.repository(f=LINES, g=b"old\r\n", staged="old\n", **{".gitattributes": "g eol=crlf\n"})
    desk.git("branch", "before")
    a, b = desk.agent("a"), desk.agent("bob")
    b.edit("f", "line 2\n", "B 2\n"), b.edit("g", "old", "new"), b.write("made", "b\n")
    b.commit()
    b.edit("staged", "old", "new"), desk.git("add", "staged")
    desk.presence[-1].release()
    assert "overwrote work of bob in staged." in a.shell("git reset -q --hard; echo new >f")
    assert a.shell("git checkout -q f; git switch -q before") == "(no output)"
    assert b.told().count("Your work in") == 1


def test_a_guest_is_mid_turn_only_while_it_is_connected(desk):
    a, b = desk.agent("a"), desk.agent("bob")
    b.write("f", "made")
    assert "put back" in a.python("os.remove('f')")
    desk.presence[-1].release()
    assert "overwrote work of bob" in a.python("os.remove('f')") and desk.get("f") is None


@needs_sh
def test_only_sessions_that_are_mid_turn_get_their_work_back(desk):
    desk.repository(f="old\n", mine="old\n", users="old\n")
    a, b = desk.agent("a"), desk.agent("b")
    b.edit("f", "old", "new"), a.edit("mine", "old", "new"), desk.put("users", "new\n")
    desk.outlast("suspend", "b")
    assert "overwrote work of b" in a.shell("git checkout .")
    assert {desk.get(name) for name in ("f", "mine", "users")} == {b"old\n"}
    a.undo()
    assert (desk.get("f"), desk.get("users")) == (b"new\n", b"new\n")


def test_a_jobs_changes_are_recorded_as_made_while_it_ran(desk):
    a = desk.agent("a")
    a.ok("shell", command=a.python_command(GATE), background=True)
    wait_for(lambda: "began" in a.changed())
    assert a.changed()["began"]["during"][0].startswith("python")
    desk.put("go", "")
    wait_for(lambda: desk.machine.events(a.id, "ended"))
    desk.put("later", "the user's")
    a.write("own", "")
    assert "later" not in a.changed()


def test_files_that_only_come_into_view_are_nobodys_change(desk):
    desk.put(".gitignore", "build/\n")
    desk.put("build/deep/out", "built")
    desk.put("notes/n", "kept")
    a = desk.agent("a")
    a.python("open('.gitignore', 'w').write('notes')")
    assert list(a.changed()) == [".gitignore"]
    a.undo()
    assert (desk.get("build/deep/out"), desk.get("notes/n")) == (b"built", b"kept")


def test_a_file_that_holds_a_key_stays_out_of_the_store(desk, monkeypatch):
    key = "sk-test-0123456789abcdef0123456789"
    monkeypatch.setitem(desk.machine.env, "OPENAI_API_KEY", key)
    desk.put("settings", f"key={key}\nlevel=1\n")
    a = desk.agent("a")
    assert key not in a.read("settings")
    assert key not in str(a.attempt("edit", path="settings", old="level=1", new="level=2"))
    assert "holds a key" in a.fails("write", path="settings", content="key=[redacted]\n")
    assert a.undo()["uncovered"] == {"settings": "holds a key"}
    assert desk.get("settings") == f"key={key}\nlevel=2\n".encode()
    assert not files_holding(key, desk.machine.home.objects)


def test_calls_that_wait_for_the_lease_obey_a_switch_to_read_only(desk):
    desk.machine.configure('[sandbox]\nbackend = "approvals"\n')
    try:
        holder, writer = desk.agent("holder"), desk.agent("writer")
        running = holder.hold_the_lease()
        waiting = writer.start("write", path="late", content="")
        writer.wait_until_waiting()
        switch = {"sandbox": "read-only", "env": desk.machine.env}
        desk.machine.call("session.configure", session=writer.id, **switch)
        desk.put("../go", ""), holder.finish(running)
        assert "read-only" in writer.finish(waiting)["text"] and desk.get("late") is None
    finally:
        desk.machine.configure("")


def test_hosts_of_two_homes_cannot_hold_one_workspace(desk, machine):
    desk.put("outer/inner/f", "")
    desk.agent("a", "outer").read(".")
    for folder in ("outer", "outer/inner", ""):
        refused = machine.outlast(
            "exec", "--sandbox", "off", "--", "python", "-V", cwd=desk.root / folder, code=1
        )
        assert desk.machine.home.path in refused.stderr


def test_work_that_a_script_reverts_or_deletes_comes_back_without_git(desk):
    desk.put("f", "old")
    a, b = desk.agent("a"), desk.agent("bob")
    b.edit("f", "old", "new"), b.write("d/g", "made")
    assert "work of bob" in a.python(
        "import shutil; shutil.rmtree('d'); open('f', 'w').write('old')"
    )
    assert (desk.get("f"), desk.get("d/g")) == (b"new", b"made")


def test_a_line_added_beside_anothers_overwrites_nothing_and_hides_no_later_loss(desk):
    a, b, c = map(desk.agent, ("alice", "bob", "carol"))
    b.write("f", "bob = 1\n")
    for agent in (c, a, c):
        line = f"{agent.name} = {agent.steps}\\n"
        assert "overwrote" not in agent.python(f"with open('f', 'ab') as f: f.write(b'{line}')")
    assert "overwritten" not in a.told() + b.told() + c.told()
    result = c.python("with open('f', 'wb') as f: f.write(b'bob = 1\\ncarol = 9\\n')")
    assert "overwrote work of alice" in result and "bob" not in result
