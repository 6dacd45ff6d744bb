"""Loopbacks, ports and the proxy. Every server is the test's own.

An allowed name leads to that server because the session's environment names it as its proxy.
"""

import http.client
import re
import shutil
import socket
from pathlib import Path

import psutil
import pytest
from support.machine import is_alive, kill, wait_for

from sandbox.rig import Guest, gateway_of, host_for, outside_server

SERVE = """
import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
open("port", "w").write(str(server.getsockname()[1]))
while True:
    with server.accept()[0] as client:
        client.recv(4096)
        client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nhello from inside")
"""
CURL = "curl -sS --max-time 60"


@pytest.fixture
def outside():
    with outside_server() as server:
        yield server


@pytest.fixture
def private(tmp_path):
    with host_for(tmp_path, "bubblewrap") as machine:
        yield machine


def serve_inside(guest, port=0):
    guest.write({"serve.py": SERVE, "port": ""})
    guest.use("shell", command=f"python -S serve.py {port}", background=True)
    return int(wait_for(lambda: guest.read("port")))


def fetch(port):
    client = http.client.HTTPConnection("127.0.0.1", port)
    try:
        client.request("GET", "/")
        return client.getresponse().read().decode()
    except ConnectionError:
        return ""
    finally:
        client.close()


def behind(outside):
    return {"http_proxy": f"http://127.0.0.1:{outside.server_port}"}


def test_a_sessions_server_is_reached_by_its_commands_and_by_the_user(guest, host):
    port = serve_inside(guest)
    assert guest.run(f"{CURL} localhost:{port}") == "hello from inside"
    assert wait_for(lambda: fetch(port)) == "hello from inside"
    assert host.call("rules.ports", session=guest.id)[0]["outside"] == port
    if host.backend == "bubblewrap":
        assert "localhost is private" in Guest(host).run(f"{CURL} -v localhost:{port}", code=7)
    guest.use("job", action="kill", id="j1")
    wait_for(lambda: not fetch(port) and not host.call("rules.ports", session=guest.id))


def test_a_domain_is_asked_about_once_and_remembered_for_the_project(host, outside):
    guest = Guest(host, env=behind(outside))
    command = f"{CURL} http://files.invalid/ & {CURL} http://files.invalid/; wait"
    asked, result = guest.answer(guest.start("shell", command=command))
    assert (asked["kind"], asked["subject"]) == ("domain", "files.invalid")
    assert result["text"] == "hello from outside" * 2
    assert "hello" in Guest(host, guest.root, behind(outside)).run(command)

    other = Guest(host, env=behind(outside))
    _, result = other.answer(other.start("shell", command=command), allow=False)
    assert "files.invalid:80 is blocked: the user denied it" in result["text"]
    assert "denied" in other.run(command) and outside.hits == 4


def test_the_proxy_refuses_the_machines_own_ports_without_asking(guest, outside):
    text = guest.run(f"{CURL} --noproxy '' http://127.0.0.1:{outside.server_port}/")
    assert "must be granted by name" in text and outside.hits == 0


def test_sockets_have_no_way_out_but_the_loopback_device(guest, host):
    if host.backend == "bubblewrap":
        assert guest.run("tail -n +2 /proc/net/route") == "(no output)"
    elif host.backend == "landlock":
        guest.write(
            {
                "look.py": "from socket import *\n"
                "tcp = socket()\n"
                "for attempt in (lambda: tcp.setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b''),\n"
                "                lambda: socket(AF_INET, SOCK_DGRAM)):\n"
                "    try: attempt()\n"
                "    except PermissionError: print('refused')\n"
                "print(tcp.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16)[:2].decode())\n"
            }
        )
        assert guest.run("python -S look.py").split() == ["refused", "refused", "lo"]
    else:
        pytest.skip("showing it would take a second machine")


def test_a_port_of_the_users_needs_a_grant_and_is_not_taken_over(private, outside):
    guest, port = Guest(private), outside.server_port
    guest.run(f"{CURL} localhost:{port}", code=7)
    started = guest.start("shell", command=f"{CURL} localhost:{port}", grant=f"localhost:{port}")
    assert guest.answer(started)[1]["text"] == "hello from outside"

    other = Guest(private)
    serve_inside(other, port)
    listed = re.search(rf"Port {port} .*localhost:(\d+)", other.use("job", action="list")["text"])
    assert (fetch(port), fetch(int(listed[1]))) == ("hello from outside", "hello from inside")


def test_servers_and_pending_questions_outlast_host_and_keeper(private, outside):
    guest = Guest(private, env=behind(outside))
    port = serve_inside(guest)
    started = guest.start("shell", command=f"{CURL} http://files.invalid/ localhost:{port}")
    asked = guest.asked()
    private.kill_host(and_keeper=True)
    assert wait_for(lambda: fetch(port)) == "hello from inside"
    private.outlast("host", "start")
    private.call("session.supply", session=guest.id, env=guest.env)
    again, result = guest.answer(started)
    assert again == asked
    assert result["text"] == "hello from outsidehello from inside" and outside.hits == 1
    assert guest.run(f"{CURL} localhost:{port}") == "hello from inside"


def test_a_dead_gateway_is_replaced_and_none_outlives_host_stop(private):
    guest = Guest(private)
    guest.run("true")
    kill(gateway_of(private).pid)
    port = serve_inside(guest)
    assert wait_for(lambda: fetch(port))
    gateway = gateway_of(private)
    private.outlast("host", "stop")
    wait_for(lambda: not is_alive(gateway))
    with socket.socket() as client:
        assert client.connect_ex(("127.0.0.1", port)) != 0


def test_a_gateway_that_dies_while_a_command_waits_its_turn_is_replaced(private):
    first = Guest(private)
    second = Guest(private, root=first.root)
    first.start("shell", command="touch began; until [ -e go ]; do sleep 0.01; done")
    wait_for((first.root / "began").exists)
    waiting = second.start("shell", command="echo ran")
    wait_for(lambda: "lease" in private.info(second.id)["detail"])
    kill(gateway_of(private).pid)
    first.write({"go": ""})
    assert second.finish(waiting)["text"] == "ran"


def test_a_command_on_its_way_to_a_dead_gateway_gets_the_next(private):
    guest = Guest(private)
    guest.run("true")
    keeper = psutil.Process(private.call("host.status")["keeper_pid"])
    keeper.suspend()
    try:
        started = guest.start("shell", command="echo ran")
        wait_for(lambda: len(private.events(guest.id, "intent")) == 2)
        kill(gateway_of(private).pid)
    finally:
        keeper.resume()
    assert guest.finish(started)["text"] == "ran"


@pytest.mark.skipif(not shutil.which("mvn"), reason="Maven is not installed")
def test_maven_uses_the_proxy_and_the_projects_cache(private, outside):
    guest = Guest(private, env=behind(outside))
    mirror = "<id>own</id><mirrorOf>*</mirrorOf><url>http://files.invalid/</url>"
    parent = "<groupId>own</groupId><artifactId>parent</artifactId><version>1</version>"
    guest.write(
        {
            "own.xml": f"<settings><mirrors><mirror>{mirror}</mirror></mirrors></settings>",
            "pom.xml": "<project><modelVersion>4.0.0</modelVersion><artifactId>a</artifactId>"
            f"<parent>{parent}</parent></project>",
        }
    )
    asked, _ = guest.answer(guest.start("shell", command="mvn -B -s own.xml -gs own.xml validate"))
    (fetched,) = Path(private.home.work).rglob("parent-1.pom")
    assert (asked["subject"], fetched.read_bytes()) == ("files.invalid", b"hello from outside")


def test_a_question_goes_when_its_command_gives_up_and_the_model_is_told(guest, host):
    giving_up = "until [ -e go ]; do sleep 0.02; done; kill $!; wait"
    started = guest.start("shell", command=f"{CURL} http://files.invalid/ & {giving_up}")
    guest.asked()
    guest.write({"go": ""})
    assert "files.invalid waited for the user" in guest.finish(started)["text"]
    wait_for(lambda: not host.info(guest.id)["approvals"])
    assert guest.run("true") == "(no output)"
