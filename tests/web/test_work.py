"""A person's work in the page, in real Chromium, checked from outside it."""

import re
import threading
import urllib.request
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.machine import HAS_SANDBOX, wait_for
from web.driver import press, visit

from outlast.client.terminals import Terminals
from outlast.testing import call

RECORD_NOTIFICATIONS = """() => {
  window.shown = [];
  document.hasFocus = () => false;
  window.Notification = class { static permission = "granted"; constructor(t) { shown.push(t) } };
}"""
WIDER_THAN_THE_WINDOW = """() =>
  [...document.querySelectorAll(".shell :is(button, input, p, .panel, .line)")]
    .filter((each) => each.getBoundingClientRect().right > innerWidth)
    .map((each) => each.outerHTML)"""


def test_a_task_from_start_to_commit(console, scripts, page, folder):
    machine = console.machine
    (folder / "a.txt").write_bytes(b"one\nthen comes two\n")
    for command in (["init"], ["add", "."], ["commit", "-m", "First"]):
        machine.git(*command, cwd=folder)
    scripts["Count higher"] = [
        call("read", path="a.txt"),
        [
            call("edit", path="a.txt", old="two", new="three"),
            call("write", path="b.txt", content="b\n"),
        ],
        "It is **done**.",
    ]
    expect(page.get_by_text("No sessions yet")).to_be_visible()
    press(page, "New session")
    page.get_by_label("What should it do?").fill("Count higher")
    for wrong, why in ((folder / "missing", "is not a folder"), (machine.folder, "Outlast's home")):
        page.get_by_label("Folder").fill(str(wrong))
        press(page, "Start")
        expect(page.get_by_role("alert")).to_contain_text(why)
    assert machine.call("sessions.list", all=True) == []

    page.get_by_label("Folder").fill("~")
    press(page, "Browse")
    press(page, folder.name)
    expect(page.get_by_label("Folder")).to_have_value(re.compile(folder.name))
    press(page, "Start")
    expect(page.locator(".reply strong")).to_have_text("done")
    expect(page.locator(".fold-body")).to_have_count(0)
    page.locator(".fold-head", has_text="edit").click()
    expect(page.locator(".line.added")).to_have_text("then comes three")
    expect(page.locator(".line mark")).to_have_text(["two", "three"])

    (folder / "mine.txt").write_bytes(b"the user's\n")
    page.get_by_role("link", name="Changes").click()
    expect(page.locator(".file code.summary")).to_have_text(["a.txt", "b.txt"])
    press(page, "Undo all")
    press(page, "Undo 2 files")
    expect(page.get_by_text("No changes")).to_be_visible()
    assert (folder / "a.txt").read_bytes() == b"one\nthen comes two\n"
    assert not (folder / "b.txt").exists()
    press(page, "Take it back")
    press(page, "Restore 2 files")

    page.get_by_label("Include b.txt").click()
    page.get_by_label("Commit message").fill("Count to three")
    press(page, "Commit 1 of 2")
    expect(page.locator(".report")).to_contain_text("Committed 1 file")
    shown = machine.git("show", "--name-only", "--format=%s", cwd=folder)
    assert shown.split() == ["Count", "to", "three", "a.txt"]
    assert machine.git("status", "--short", cwd=folder) == "?? b.txt\n?? mine.txt\n"


@pytest.mark.skipif(not HAS_SANDBOX, reason="A path is asked for only in a sandbox.")
def test_an_approval_is_announced_denied_and_allowed(console, scripts, page, folder):
    outside = console.machine.user / "outside"
    outside.mkdir()
    wish = call("shell", command=f"echo x >> {outside}/f", grant=str(outside), reason="To save.")
    scripts["Write outside"] = [wish, wish, "Written."]
    page.evaluate(RECORD_NOTIFICATIONS)
    session = console.start("asker", "Write outside", folder)
    card = page.locator(".need-approval")
    expect(card.locator(".evidence")).to_have_text("~/outside")
    expect(card.locator(".asking")).to_have_text(f"For shell echo x >> {outside}/f")
    expect(page).to_have_title("(1) Outlast")
    assert page.evaluate("shown") == ["asker asks to use a path outside its sandbox"]

    card.get_by_role("textbox").fill("Ask me again.")
    card.get_by_role("textbox").press("Enter")  # which chooses nothing
    press(page, "Deny")
    page.wait_for_function("shown.length == 2")
    assert "Ask me again." in console.model.requests[-1].results[0]
    assert not (outside / "f").exists()
    press(page, "Allow")
    expect(page).to_have_title("Outlast")
    console.machine.wait_state(session, "idle")
    assert (outside / "f").read_bytes() == b"x\n"
    assert console.machine.call("rules.list") == []


def test_steering_a_session(console, scripts, page, folder, gated):
    machine = console.machine
    scripts["Wait a while"] = [call("shell", command=gated), "Heard."]
    session = console.start("steered", "Wait a while", folder)
    page.locator(".session-row", has_text="steered").click()
    expect(page.locator(".live-output")).to_contain_text("began effect")
    press(page, "Interrupt")
    expect(page.locator(".remark")).to_have_text("Interrupted.")
    press(page, "Suspend")
    machine.wait_state(session, "suspended")

    box = page.locator(".composer textarea")
    box.fill("Say something")
    page.reload()
    expect(box).to_have_value("Say something")
    box.press("Enter")
    expect(page.locator(".reply .prose")).to_have_text("Heard.")
    expect(box).to_have_value("")
    assert console.model.requests[-1].last.text.count("Say something") == 1

    box.fill("x" * 1_000_000)
    box.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("too long")
    assert len(box.input_value()) == 1_000_000

    press(page, "Fork")
    expect(page.locator("h1")).to_have_text(re.compile("fork"))
    fork = page.locator("h1").inner_text()
    press(page, "Archive")
    expect(page.locator(".title-line .state")).to_have_text("Archived")
    assert fork not in [info["name"] for info in machine.call("sessions.list")]


def test_mail_and_a_conflict_come_first(console, scripts, page, folder):
    (folder / "c.txt").write_bytes(b"base\n")
    edited = threading.Event()

    def script(request):
        if request.step == 1:
            (folder / "c.txt").write_bytes(b"the user's\n")
            edited.set()
        steps = [
            call("read", path="c.txt"),
            call("write", path="c.txt", content="the agent's\n"),
            call("send", to="user", text="Which *one*?"),
        ]
        return steps[request.step] if request.step < len(steps) else "Asked."

    scripts["Change c"] = script
    session = console.start("writer", "Change c", folder)
    expect(page.locator(".need-conflict")).to_contain_text("c.txt")
    expect(page.locator(".need-mail em")).to_have_text("one")
    assert edited.is_set() and (folder / "c.txt").read_bytes() == b"the user's\n"
    console.machine.wait_state(session, "idle")
    page.get_by_label("Reply to writer").fill("Mine.")
    press(page, "Reply")
    expect(page.locator(".need")).to_have_count(0)
    wait_for(lambda: "Mine." in console.model.requests[-1].last.text)


def test_typing_in_a_terminal_and_opening_a_port(console, scripts, page, folder):
    (folder / "index.html").write_bytes(b"served by the job")
    serve = "python -m http.server --bind 127.0.0.1 0"
    scripts["Open things"] = [
        call("shell", command=serve, background=True),
        call("terminal", action="open", command="python -q"),
        "Open.",
    ]
    session = console.start("opener", "Open things", folder)
    visit(page, "session", session, "jobs")
    link = page.get_by_role("link", name="127.0.0.1:")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(link.get_attribute("href")) as response:
        assert response.read() == b"served by the job"
    expect(page.locator(".job pre")).to_contain_text("GET /")
    visit(page, "session", session, "changes")
    expect(page.get_by_text("No changes")).to_be_visible()
    (folder / "while-it-ran").touch()
    expect(page.locator(".file .summary")).to_have_text("while-it-ran")
    visit(page, "session", session, "jobs")
    page.locator(".job", has_text="http.server").get_by_role("button", name="End").click()
    expect(link).to_have_count(0)

    page.get_by_role("link", name="Open", exact=True).click()
    screen = page.locator(".xterm-rows")
    expect(screen).to_contain_text(">>>")
    terminals = Terminals(console.machine.home)
    assert terminals.list()[-1]["columns"] == 120  # looking changes nothing
    page.keyboard.type("open('typed', 'w').write('x' * 6 * 7)\n")
    expect(screen).to_contain_text("42")
    wait_for(lambda: Path(folder / "typed").read_bytes() == b"x" * 42)
    wait_for(lambda: terminals.list()[-1]["columns"] != 120)
    page.keyboard.type("exit(3)\n")
    expect(page.get_by_text("Ended with exit code 3")).to_be_visible()


def test_a_long_history_is_paged_and_the_theme_is_kept(console, scripts, page, folder):
    reads = [call("read", path=f"file-{number}") for number in range(400)]
    scripts["Read a lot"] = [reads, "Read."]
    session = console.start("reader", "Read a lot", folder)
    console.machine.wait_state(session, "idle")
    visit(page, "session", session)
    expect(page.locator(".reply")).to_be_in_viewport()
    assert page.locator(".call").count() < 400
    while page.locator(".from-user").count() == 0:
        shown = page.locator(".entries > *").count()
        press(page, "Show earlier")
        expect(page.locator(".entries > *")).not_to_have_count(shown)
    expect(page.locator(".call code")).to_have_text([f"file-{number}" for number in range(400)])

    first = console.machine.events(session, "result")[0]
    visit(page, "session", session, "at", first["seq"])
    expect(page.locator("[data-sought]")).to_contain_text(first["text"])
    expect(page.locator("[data-sought]")).to_be_in_viewport()

    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    press(page, "Dark theme")
    page.reload()
    assert page.evaluate(background) != light


def test_a_session_at_its_limit_is_given_more_and_found_by_the_filter(
    console, scripts, page, folder
):
    scripts["Go on and on"] = [call("read", path="missing")]
    session = console.start("limited", "Go on and on", folder, max_steps=1)
    card = page.locator(".need-paused")
    expect(card).to_contain_text("limit of 1 steps")
    card.get_by_label("More steps").fill("2")
    press(page, "Resume")
    expect(card).to_contain_text("limit of 3 steps")
    assert console.machine.info(session)["steps"] == 3

    page.get_by_label("Filter sessions").fill("ON AND ON")
    expect(page.locator(".session-row strong")).to_have_text(["limited"])
    console.machine.call("turn.archive", session=session)
    expect(page.get_by_text("No session matches.")).to_be_visible()
    press(page, "Show archived")
    expect(page.locator(".session-row .state")).to_have_text("Archived")


def test_a_worktree_is_merged_and_a_shell_opened_from_a_phone(console, scripts, page, folder):
    for command in (["init"], ["commit", "--allow-empty", "-m", "First"]):
        console.machine.git(*command, cwd=folder)
    name = "a-long-name-" * 8
    scripts["Work apart"] = [call("write", path=name, content="wide" * 99), "Written" * 30]
    page.set_viewport_size({"width": 360, "height": 740})
    press(page, "New session")
    page.get_by_label("What should it do?").fill("Work apart")
    page.get_by_label("Folder").fill(str(folder))
    page.get_by_label("Work in a git worktree").check()
    press(page, "Start")
    expect(page.locator(".reply")).to_contain_text("Written")
    assert page.evaluate(WIDER_THAN_THE_WINDOW) == []
    page.get_by_role("link", name="Changes").click()
    expect(page.locator(".line.added")).to_be_visible()
    assert page.evaluate(WIDER_THAN_THE_WINDOW) == [] and not (folder / name).exists()
    press(page, "Merge all")
    expect(page.locator(".report")).to_contain_text("into main")
    assert (folder / name).read_bytes() == b"wide" * 99

    for view, mark in (("Overview", ".session-row"), ("Timeline", ".lane")):
        page.get_by_title(view, exact=True).click()
        expect(page.locator(mark).first).to_be_visible()
        assert page.evaluate(WIDER_THAN_THE_WINDOW) == []
    page.get_by_title("Terminals", exact=True).click()
    press(page, "New terminal")
    page.get_by_label("Folder").fill(str(folder))
    press(page, "Open")
    expect(page.locator(".xterm textarea")).to_be_focused()
    page.keyboard.type("echo x > typed\n")
    wait_for((folder / "typed").exists)
    press(page, "Close it")
    expect(page.get_by_text("Ended")).to_be_visible()
