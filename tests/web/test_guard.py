import http.client
import re
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from outlast.web.guard import Guard

SOCKET = "_nicegui_ws/socket.io/?EIO=4&transport=websocket"
POLLING = "_nicegui_ws/socket.io/?EIO=4&transport=polling"
UPGRADE = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}


def ask(console, path, headers=None, method="GET"):
    connection = http.client.HTTPConnection(urlsplit(console.link).netloc, timeout=60)
    sent = (UPGRADE if path.endswith("websocket") else {}) | (headers or {})
    connection.request(method, path, headers={name: v for name, v in sent.items() if v})
    with connection.getresponse() as response:
        response.text = response.read().decode()
    connection.close()
    return response


@pytest.fixture(scope="module")
def admitted(console):
    """The console's own path, and the headers with which its own page asks."""
    cookie = ask(console, console.link.removeprefix(console.origin)).headers["Set-Cookie"]
    prefix = re.search(r"Path=([^;]+)", cookie)[1] + "/"
    return prefix, {"Cookie": cookie.partition(";")[0], "Origin": console.origin}


@pytest.fixture(scope="module")
def paths(console, admitted):
    prefix, own = admitted
    library = re.search(r'src="([^"]+/nicegui\.js)"', ask(console, prefix, own).text)[1]
    return [library, *(prefix + path for path in ("", "static/tab.js", POLLING, SOCKET))]


def test_the_link_becomes_a_strict_cookie_on_a_secret_path(console, admitted):
    cookie = ask(console, console.link.removeprefix(console.origin)).headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie
    assert len(admitted[0]) > 20 and console.link.partition("=")[2] not in cookie
    stranger = ask(console, "/")
    assert admitted[0].strip("/") not in stranger.text + str(stranger.headers)


def test_the_console_s_own_page_is_let_in(console, admitted, paths):
    assert [ask(console, path, admitted[1]).status for path in paths] == [200] * 4 + [101]
    crowded = admitted[1] | {"Cookie": f"outlast=a; {admitted[1]['Cookie']}; outlast=b"}
    assert ask(console, paths[1], crowded).status == 200


@pytest.mark.parametrize(
    "difference",
    [
        {"Cookie": None},
        {"Cookie": "outlast=wrong\xe9"},
        {"Origin": "http://elsewhere.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "elsewhere.invalid"},
        {"Host": "elsewhere.invalid", "Origin": "http://elsewhere.invalid"},
        {"Origin": None, "Sec-Fetch-Site": "same-site"},
    ],
    ids=str,
)
def test_everything_else_is_refused_over_http_and_websocket(console, admitted, paths, difference):
    for path in [*paths, "/", "/favicon.ico", "/?token=wrong"]:
        assert ask(console, path, admitted[1] | difference).status in (401, 403), path


def test_whatever_can_act_needs_an_origin(console, admitted):
    prefix, anonymous = admitted[0], admitted[1] | {"Origin": None}
    assert ask(console, prefix + SOCKET, anonymous).status == 403
    assert ask(console, prefix + POLLING, anonymous, "POST").status == 403


def test_the_right_token_does_not_excuse_a_foreign_host_or_origin(console):
    link = console.link.removeprefix(console.origin)
    for headers in ({"Host": "elsewhere.invalid"}, {"Origin": "http://elsewhere.invalid"}):
        refusal = ask(console, link, headers)
        assert refusal.status == 403 and "Set-Cookie" not in refusal.headers


def test_the_policy_allows_no_other_source_and_no_frame(console, admitted):
    policy = ask(console, *admitted).headers["Content-Security-Policy"]
    rules = dict(rule.split(" ", 1) for rule in policy.split("; "))
    assert rules["default-src"] == rules["frame-ancestors"] == "'none'"
    assert rules["img-src"] == "'self' data:" and "unsafe-inline" not in rules["script-src"]


def test_the_link_given_to_a_browser_works_once():
    guard = Guard(PlainTextResponse("inside"), 8700, "/secret")
    once = guard.link_for_one_use()
    statuses = [TestClient(guard).get(link).status_code for link in (once, once, guard.link)]
    assert statuses == [200, 401, 200]


def test_a_port_in_use_is_named(console):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refusal = console.machine.outlast("web", "--no-open", "--port", port, code=2)
    assert f"port {port}" in refusal.stderr and refusal.stdout == ""


def test_no_link_is_printed_if_the_host_cannot_start(machine):
    machine.configure("")
    with open(machine.home.journal, "wb") as journal:
        journal.write(b"not a database" * 100)
    refusal = machine.outlast("web", "--no-open", code=1)
    assert "could not start" in refusal.stderr and refusal.stdout == ""


def test_without_the_extra_it_says_how_to_install_it(machine):
    program = "import sys; sys.modules['nicegui'] = None; import outlast.cli.main as m; m.main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "web"], env=machine.env, capture_output=True, text=True
    )
    assert done.returncode == 1 and '".[web]"' in done.stderr and "git+" in done.stderr
