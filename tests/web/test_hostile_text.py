"""Text stays text, and the console's key stays its own, in real Chromium."""

import http.server
import sys
import threading

import pytest
from playwright.sync_api import expect
from web.driver import visit

from outlast.testing import call, think

MARKUP = "</script><img src=x onerror=owned=1>{{owned=1}}${owned=1}`<b>\x1b[31m"
SEEN = "<img src=x onerror=owned=1>{{owned=1}}"


@pytest.fixture
def other_server():
    """Stands for an agent's server on another port. `asked` has each request's headers."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path + str(self.headers))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<title>Another port</title>")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.url, server.asked = f"http://127.0.0.1:{server.server_port}", asked
        yield server
        server.shutdown()


def assert_inert(page):
    expect(page.locator("main")).to_contain_text(SEEN)
    assert page.locator("main :is(img, b, script):not(.brand > img)").count() == 0
    assert page.evaluate("window.owned") is None


def test_text_from_models_files_and_commands_stays_text(
    console, scripts, page, folder, other_server
):
    name = "a&amp;{{1}}.txt" if sys.platform == "win32" else "<img src=x onerror=owned=1>.txt"
    (folder / "markup").write_bytes(MARKUP.encode())
    answer = (
        f"{MARKUP}\n\n![chart]({other_server.url}/image) [a](javascript:owned=1) [b](#/timeline)"
        f"\n\n<img src='{other_server.url}/tag'>\n\n```html\n{MARKUP}\n```"
    )
    scripts["Be hostile"] = [
        [
            think(MARKUP),
            call("write", path=name, content=f"{MARKUP}\u202eturned\n"),
            call("shell", command="python -c \"print(open('markup').read())\""),
            call("send", to="user", text=MARKUP),
        ],
        answer,
    ]
    session = console.start("hostile", f"Be hostile {MARKUP}", folder)
    console.machine.wait_state(session, "idle")
    expect(page.locator(".need-mail")).to_be_visible()
    assert_inert(page)

    visit(page, "session", session)
    expect(page.locator(".fold-head")).to_have_count(4)
    for head in page.locator(".fold-head").all():
        head.click()
    expect(page.locator(".fold-body")).to_have_count(4)
    assert_inert(page)
    links = page.locator(".reply a")
    expect(links).to_have_text(["[image: chart]"])
    expect(links).to_have_attribute("rel", "noopener noreferrer")

    visit(page, "session", session, "changes")
    expect(page.locator(".file code.summary")).to_have_text(name)
    expect(page.locator(".line.added")).to_contain_text("\\u202eturned")
    assert_inert(page)

    visit(page, "session", MARKUP.replace("/", ""))
    expect(page.get_by_text("No such session")).to_be_visible()
    assert other_server.asked == []


def test_an_action_takes_no_field_that_changes_policy(console, page, folder):
    before = console.machine.call("sessions.list", all=True)
    page.get_by_role("button", name="New session", exact=True).click()
    page.get_by_label("What should it do?").fill("Anything")
    page.get_by_label("Folder").fill(str(folder))
    page.locator("dialog form").evaluate(
        "form => form.insertAdjacentHTML('beforeend', '<input name=sandbox value=off>')"
    )
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("alert")).to_contain_text("sandbox")
    assert console.machine.call("sessions.list", all=True) == before


def test_a_server_on_another_port_gets_no_cookie_and_no_way_in(browser, page, other_server):
    address, cookie = page.url, next(c for c in browser.cookies() if c["name"] == "outlast")
    other = browser.new_page()
    other.goto(other_server.url)
    assert other_server.asked and not any(cookie["value"] in each for each in other_server.asked)
    with other.expect_response(address) as answer:  # even if it has learned the address
        other.evaluate("address => { location = address }", address)
    assert answer.value.status == 403
    other.close()
