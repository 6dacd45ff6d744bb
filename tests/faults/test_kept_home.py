"""Each home in tests/fixtures was left by a crash of its version, and must open for ever."""

import tarfile
from pathlib import Path

import pytest

from outlast.journal.upkeep import verify_home

HOMES = sorted((Path(__file__).parents[1] / "fixtures").glob("home-*.tar.xz"))


def test_there_is_one():
    assert HOMES


@pytest.mark.parametrize("archive", HOMES, ids=lambda path: path.name)
def test_an_earlier_home_opens_and_its_work_goes_on(machine, archive):
    with tarfile.open(archive) as packed:
        packed.extractall(machine.folder, filter="fully_trusted")
    model = machine.model(lambda request: "Done.")
    assert verify_home(machine.home) == []
    assert {"t1-editor", "t1-sleeper", "t1-lost"} < {each["name"] for each in machine.json("ls")}
    assert "echo made" in machine.outlast("log", "t1-editor").stdout

    def go_on(name):
        choices = {"relink": str(machine.project), "model": machine.env["OUTLAST_MODEL"]}
        machine.call("session.resume", session=name, env=machine.env, **choices)

    go_on("t1-editor")
    assert machine.outlast("run", "-r", "t1-editor", "hello").stdout == "Done.\n"
    assert "Notes on what was done." in model.requests[0].task
    go_on("t1-lost")
    assert "began" in machine.outlast("wait", "t1-lost", code=3).stderr
    machine.outlast("resolve", "t1-lost", "--skip")
    assert machine.outlast("wait", "t1-lost").stdout == "Done.\n"
    go_on("t1-sleeper")
    machine.outlast("wait", "t1-sleeper")
    assert any(b"kept mail" in request.body for request in model.requests)
    assert "+more" in machine.outlast("diff", "t1-editor").stdout
    machine.outlast("undo", "t1-editor", "--yes")
    assert {path.name: path.read_bytes() for path in machine.project.iterdir()} == {"a": b"one\n"}
    assert verify_home(machine.home) == []
