"""The proxy, with the test's own resolver. Whatever it dials is sent to the test's own server."""

import http.client
import http.server
import socket
import threading

import pytest

from outlast.sandbox import domains
from outlast.sandbox.gateway import sockets
from outlast.sandbox.gateway.proxy import Proxy, Verdict

PUBLIC = "93.184.216.34"  # only ever a label here: nothing connects to it


class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = f"{self.requestline}\n{self.headers}".encode() + sent
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Rig:
    def __init__(self, server_port):
        self.verdict, self.answers = Verdict(), [[PUBLIC]]
        self.asked, self.resolved, self.dialled, self.reports = [], [], [], []
        self._server_port = server_port
        self.listener = sockets.listen(socket.socket(), 0)
        proxy = Proxy(self.decide, self.reports.append, self.resolve, self.dial)
        sockets.serve(self.listener, proxy.handle)

    def decide(self, host, port):
        self.asked.append((host, port))
        return self.verdict

    def resolve(self, host, port):
        self.resolved.append(host)
        return self.answers.pop(0)

    def dial(self, address, port):
        self.dialled.append((address, port))
        return socket.create_connection(("127.0.0.1", self._server_port))

    def fetch(self, url, tunnel=None, body=None, headers=None):
        client = http.client.HTTPConnection(*self.listener.getsockname())
        if tunnel:
            client.set_tunnel(*tunnel)
        try:
            client.request("POST" if body else "GET", url, body, headers or {})
            response = client.getresponse()
            return response.status, response.read().decode()
        finally:
            client.close()


@pytest.fixture(scope="module")
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def rig(server):
    rig = Rig(server.server_port)
    yield rig
    sockets.close(rig.listener)


def test_a_request_goes_to_the_host_that_was_asked_about(rig):
    headers = {"Host": "other.test", "Proxy-Authorization": "x"}
    status, seen = rig.fetch("http://Files.TEST./a?b=c", body="z" * 300_000, headers=headers)
    assert (status, rig.asked, rig.dialled) == (200, [("files.test", 80)], [(PUBLIC, 80)])
    assert seen.startswith("POST /a?b=c HTTP/1.1") and seen.endswith("z" * 300_000)
    assert "Host: files.test\n" in seen and "other.test" not in seen and "Proxy-" not in seen


def test_a_tunnel_dials_the_address_that_was_checked_though_the_name_moves(rig):
    rig.answers.append(["127.0.0.1"])
    assert rig.fetch("/", tunnel=("files.test", 443))[0] == 200
    assert (rig.resolved, rig.dialled) == (["files.test"], [(PUBLIC, 443)])


def test_a_denied_name_is_not_even_resolved(rig):
    rig.verdict = Verdict("the user denied it")
    status, text = rig.fetch("http://data.files.test/")
    assert (status, rig.resolved, rig.dialled) == (403, [], [])
    assert rig.reports == ["data.files.test:80 is blocked: the user denied it."]
    assert rig.reports[0] in text


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1"),
        *("100.64.0.1", "224.0.0.1", "::1", "::", "fe80::1", "fd00::1", "fec0::1"),
        *("::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"),
    ],
)
def test_a_name_with_any_private_address_is_refused_undialled(rig, address):
    rig.answers = [[PUBLIC, address]]
    status, text = rig.fetch("http://files.test/")
    assert (status, rig.dialled) == (403, [])
    assert address in text


def test_a_name_in_the_settings_may_be_private(rig):
    rig.verdict, rig.answers = Verdict(local=True), [["127.0.0.1"]]
    assert rig.fetch("http://wiki.test:8080/")[0] == 200
    assert rig.dialled == [("127.0.0.1", 8080)]


def test_the_users_own_proxy_is_used_with_its_login(rig):
    rig.verdict = Verdict(upstream="http://me:p%40ss@proxy.test:3128")
    _, seen = rig.fetch("http://files.test/a")
    assert rig.dialled == [("proxy.test", 3128)]
    assert "GET http://files.test/a " in seen and "Basic bWU6cEBzcw==" in seen


@pytest.mark.parametrize(
    "head",
    [
        b"GET / HTTP/1.1",
        b"\xff\xfe",
        b"CONNECT a.test:99999 HTTP/1.1",
        b"CONNECT a\x1b[2J.test:1 HTTP/1.1",
        b"GET ftp://a.test/ HTTP/1.1",
        b"GET http://[::1/ HTTP/1.1",
    ],
)
def test_bad_requests_are_answered_and_nobody_is_asked(rig, head):
    with socket.create_connection(rig.listener.getsockname()) as client:
        client.sendall(head + b"\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 400")
    assert rig.asked == []


def test_names_have_one_spelling_and_match_whole_labels():
    assert domains.split_authority("0x7f.1:80") == ("127.0.0.1", 80)
    assert domains.split_authority("Bücher.test") == ("xn--bcher-kva.test", None)
    assert domains.split_authority("[0:0::1]:8") == ("::1", 8)
    assert domains.matches("*.a.test", "b.a.test", 443)
    assert not domains.matches("*.a.test", "ba.test", 443)
    assert not domains.matches("a.test", "b.a.test", 443)
    assert not domains.matches("a.test:443", "a.test", 22)
