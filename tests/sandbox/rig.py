"""Sessions with no model, whose tools a test calls itself, on a real host in a real sandbox."""

import contextlib
import functools
import http.server
import itertools
import os
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
from support.machine import COMMAND, HAS_SANDBOX, Machine, wait_for

from outlast.system import transport

KEY = "sk-sandbox-test-0123456789abcdefghij"
_numbers = itertools.count()


@functools.cache
def require(backend):
    native = {"linux": ("bubblewrap", "landlock"), "darwin": ("seatbelt",)}.get(sys.platform, ())
    if backend not in native:
        pytest.skip(f"{backend} does not exist on {sys.platform}")
    if backend == "bubblewrap" and not HAS_SANDBOX:
        pytest.skip("bubblewrap is missing, or may not make namespaces")
    if backend == "landlock":
        from outlast.sandbox.linux import ruleset

        if ruleset.abi_version() < ruleset.TRUNCATE_ABI:
            pytest.skip("this kernel has no Landlock")


@contextlib.contextmanager
def host_for(folder, backend, who="self", settings=""):
    """`who` is "self", or "user": when the tests run as root, a host with no capabilities."""
    if backend != "approvals":
        require(backend)
    if who == "user" and os.geteuid() != 0:
        pytest.skip("the tests are already running as an ordinary user")
    machine = Machine(folder)
    machine.backend = backend
    machine.env["OPENAI_API_KEY"] = KEY
    machine.configure(f'[sandbox]\nbackend = "{backend}"\n{settings}')
    drop = ["unshare", "--map-user=1000", "--map-group=1000"] if who == "user" else []
    subprocess.run([*drop, *COMMAND, "host", "start"], env=machine.env, check=True, cwd=folder)
    try:
        yield machine
    finally:
        print(machine.logs())
        machine.close()


def gateway_of(machine):
    words = {"outlast.sandbox.gateway", transport.address(machine.home.path, "bubblewrap")}
    every = psutil.process_iter(["cmdline"])
    (found,) = [process for process in every if words.issubset(process.info["cmdline"] or ())]
    return found


class Guest:
    def __init__(self, machine, root=None, env=None, **choices):
        self.machine = machine
        self.root = Path(root or machine.folder / f"project-{next(_numbers)}")
        self.root.mkdir(exist_ok=True)
        self.env = machine.env | (env or {})
        started = machine.call(
            "session.start", workspace=str(self.root), role="guest", env=self.env, **choices
        )
        self.id = started["session"]["id"]

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text, encoding="utf-8")

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def git(self, *words):
        return self.machine.git(*words, cwd=self.root)

    def start(self, tool, **arguments):
        return self.machine.call("call.make", session=self.id, tool=tool, arguments=arguments)

    def finish(self, started):
        return {"text": "", "exit_code": None} | self.machine.call("call.result", **started)

    def use(self, tool, **arguments):
        return self.finish(self.start(tool, **arguments))

    def run(self, command, tool="shell", code=0, **arguments):
        """The result's text. With `code=None`, the command must fail."""
        result = self.use(tool, command=command, **arguments)
        wanted = result["exit_code"] != 0 if code is None else result["exit_code"] == code
        assert wanted, result["text"]
        return result["text"]

    def asked(self):
        return wait_for(lambda: self.machine.info(self.id)["approvals"])[0]

    def answer(self, started, allow=True, **more):
        """Answers the one pending approval. Returns it, and the call's result."""
        asked = self.asked()
        self.machine.call("call.decide", session=self.id, allow=allow, **more)
        return asked, self.finish(started)


class _Hello(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.hits += 1
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"hello from outside")

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def outside_server():
    """An HTTP server on the machine's loopback. It also answers as if it were a proxy."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Hello) as server:
        server.hits = 0
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
