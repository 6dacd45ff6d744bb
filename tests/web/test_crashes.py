"""The page through the host's death, in real Chromium."""

import psutil
from playwright.sync_api import expect
from support.machine import is_alive, kill, wait_for
from web.driver import visit

from outlast.testing import attempts, call, stall

WATCH_FOR_BANNER = """() => {
  window.banners = new Set();
  const look = () => banners.add(document.querySelector(".banner")?.textContent.split(".")[0]);
  new MutationObserver(look).observe(document.body, { subtree: true, childList: true });
}"""


def runs(folder):
    path = folder / "effect.count"
    return path.read_bytes() if path.exists() else b""


def test_a_kill_mid_stream_and_mid_command_loses_and_doubles_nothing(
    console, scripts, page, folder, gated
):
    machine = console.machine
    scripts["Survive"] = [
        attempts(stall("Half a thought that "), ["A whole thought.", call("shell", command=gated)]),
        "The end.",
    ]
    session = console.start("survivor", "Survive", folder)
    visit(page, "session", session)
    expect(page.locator(".draft")).to_contain_text("Half a")
    page.evaluate(WATCH_FOR_BANNER)
    machine.kill_host()
    expect(page.locator(".live-output")).to_have_text("began effect")
    assert "Reconnecting to the host" in page.evaluate("[...banners]")

    machine.kill_host()
    machine.outlast("host", "start")  # or the refresh may find no host to replace
    machine.outlast("host", "refresh")
    expect(page.locator(".banner")).to_have_count(0)
    expect(page.locator(".live-output")).to_have_text("began effect")
    (folder / "effect.go").touch()
    expect(page.locator(".reply .prose")).to_have_text(["A whole thought.", "The end."])
    expect(page.locator(".entries > *")).to_have_count(4)
    assert runs(folder) == b"x"

    followed = page.locator(".entries").inner_text()
    page.reload()
    expect(page.locator(".entries")).to_have_text(followed, use_inner_text=True)

    page.get_by_role("link", name="Timeline").click()
    expect(page.locator(".outage.crash")).to_have_count(2)
    expect(page.locator(".span.span-command")).to_have_count(1)
    expect(page.locator(".fate .state")).to_have_text(["Ran once; its result was collected"] * 2)
    page.locator(".span.span-command").click()
    expect(page.locator("[data-sought] .output")).to_have_text("began effect\nfinished effect")


def test_a_parked_call_shows_its_evidence_and_is_resolved(console, scripts, page, folder, gated):
    machine = console.machine
    scripts["Deploy"] = [call("shell", command=gated), "Deployed."]
    session = console.start("deployer", "Deploy", folder)
    visit(page, "session", session)
    expect(page.locator(".live-output")).to_have_text("began effect")
    status = machine.call("host.status")
    below = psutil.Process(status["keeper_pid"]).children(recursive=True)
    kill(status["pid"], status["keeper_pid"], *(each.pid for each in below if is_alive(each)))

    # With the keeper gone too, the console brings back a host, which resumes nothing by itself.
    expect(page.locator(".need-asleep")).to_contain_text("deployer was cut off")
    expect(page).to_have_title("(1) deployer · Outlast")
    for tab in ("Changes", "Jobs", "Conversation"):
        page.get_by_role("link", name=tab).click()
        expect(page.locator(".tabs [aria-current]")).to_have_text(tab)
    expect(page.locator(".call")).to_have_count(1)
    assert machine.call("host.status")["keeper_pid"] is None
    assert machine.events(session, "parked", "result") == []

    page.get_by_role("button", name="Resume").click()
    page.get_by_role("link", name="Overview").click()
    card = page.locator(".need-parked")
    expect(card).to_contain_text("began effect")
    expect(page).to_have_title("(1) Outlast")
    card.get_by_role("textbox").fill("I checked.")
    card.get_by_role("button", name="It took effect").click()
    expect(page.locator(".session-row", has_text="deployer")).to_contain_text("Deployed.")
    assert "I checked." in console.model.requests[-1].results[0]
    assert runs(folder) == b"x"


def test_a_stopped_host_stays_stopped_until_a_person_starts_it(console, scripts, page, folder):
    machine = console.machine
    scripts["Greet"] = ["Hello.", "Hello again."]
    visit(page, "session", console.start("greeter", "Greet", folder))
    expect(page.locator(".reply .prose")).to_have_text("Hello.")
    machine.outlast("host", "stop")
    expect(page.locator(".banner")).to_contain_text("The host was stopped")
    box = page.locator(".composer textarea")
    box.fill("Again")
    box.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not running")
    assert machine.json("host", "status", code=None)["running"] is False

    page.get_by_role("button", name="Start it").click()
    expect(page.locator(".banner, .toast")).to_have_count(0)
    box.press("Enter")
    expect(page.locator(".reply .prose")).to_have_text(["Hello.", "Hello again."])
    wait_for(lambda: len(machine.events("greeter", "queued")) == 2)


def test_a_key_that_was_lost_is_supplied_from_the_page(console, scripts, page, folder):
    machine = console.machine
    scripts["Ponder"] = [attempts(stall("Half a thought"), "Pondered.")]
    visit(page, "session", console.start("ponderer", "Ponder", folder))
    expect(page.locator(".draft")).to_contain_text("Half a")
    machine.kill_host(and_keeper=True)
    expect(page.locator(".need-asleep")).to_be_visible()
    machine.outlast("host", "start", env={"OPENAI_API_KEY": None})
    expect(page.locator(".need-key")).to_contain_text("OPENAI_API_KEY")
    page.get_by_role("button", name="Supply the key").click()
    expect(page.locator(".reply .prose")).to_have_text("Pondered.")
    expect(page.locator(".need-key")).to_have_count(0)


def test_what_is_typed_while_a_message_is_on_its_way_survives_a_reload(
    console, scripts, page, folder
):
    scripts["Listen"] = ["Yes?", "Heard."]
    visit(page, "session", console.start("listener", "Listen", folder))
    expect(page.locator(".reply .prose")).to_have_text("Yes?")
    box = page.locator(".composer textarea")
    box.fill("First")
    box.evaluate("""box => {
      box.form.requestSubmit();
      box.value += "Second";
      box.dispatchEvent(new Event("input"));
    }""")
    expect(box).to_have_value("Second")
    page.reload()
    expect(box).to_have_value("Second")
