"""Starts the console and a browser, for the tests and for the benchmark."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)
        with contextlib.closing(browser):
            yield browser


class Console:
    """`outlast web`, running on a machine."""

    def __init__(self, machine, *options):
        self.machine = machine
        self._log = machine.folder / "console.log"
        with self._log.open("wb") as log:
            self.process = machine.spawn("web", "--no-open", *options, stderr=log)
        self.link = self.process.stdout.readline().strip()
        assert self.link.startswith("http://127.0.0.1:"), self.log()
        self.origin = self.link.partition("/?")[0]

    def log(self):
        return self._log.read_text(encoding="utf-8")

    def start(self, name, task, folder=None, **choices):
        """A session, as `outlast run --detach` would start it. Returns its id."""
        workspace = str(folder or self.machine.project)
        params = {"workspace": workspace, "name": name, "task": task, "env": self.machine.env}
        return self.machine.call("session.start", **params, **choices)["session"]["id"]

    def close(self):
        self.process.kill()
        self.process.wait()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def visit(page, *names):
    page.evaluate("route => { location.hash = route }", "/" + "/".join(map(str, names)))
