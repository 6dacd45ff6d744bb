"""Bytes rot on disk. Outlast says so and keeps the evidence, or else is unaffected."""

import asyncio
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.machine import is_alive, wait_for

from faults.rig import Rig, end
from faults.scenes import GROW
from faults.take import Take
from outlast.client import changes
from outlast.errors import StorageError
from outlast.home import Home
from outlast.journal.store import Journal
from outlast.journal.upkeep import verify_home
from outlast.testing import call


@pytest.fixture(scope="module")
def killed_home(tmp_path_factory):
    """Its older events are in the database, and its newer ones only in the write-ahead log."""
    with Rig(tmp_path_factory.mktemp("rig"), plain=True) as rig:
        for _ in ("older", "newer"):
            rig.machine.outlast("host", "stop")
            with (take := Take(rig)).client:
                take.put("a", "one\n")
                for name in "abc":
                    take.finish(take.start(name, *[call("read", path="a")] * 4))
    return Path(rig.home.path)


def histories(home):
    async def read():
        with closing(Journal(home.journal)) as journal:
            listed = [session for session, _, _ in journal.reader.summaries()]
            return {session: list(journal.history(session)) for session in listed}

    return asyncio.run(read())


def harm(data, chance):
    at = chance.randrange(len(data))
    match chance.choice(("zeros", "bit", "cut", "page")):
        case "zeros":
            data[at : at + 300] = bytes(300)
        case "bit":
            data[at] ^= 1 << chance.randrange(8)
        case "cut":
            del data[at:]
        case "page":
            data[at - at % 4096 : at - at % 4096 + 4096] = chance.randbytes(4096)


@pytest.mark.parametrize("file", ["journal.db", "journal.db-wal", "journal.db-mark"])
def test_damage_anywhere_in_the_journal_is_never_a_different_history(killed_home, tmp_path, file):
    def fresh():
        shutil.rmtree(tmp_path)
        tmp_path.mkdir()
        for path in killed_home.glob("journal.db*"):
            shutil.copy(path, tmp_path)
        return Home(tmp_path)

    whole, chance, reported = histories(fresh()), random.Random(file), 0
    assert len(whole) == 6
    for attempt in range(20 if file.endswith("mark") else 100):
        home, data = fresh(), bytearray((tmp_path / file).read_bytes())
        harm(data, chance)
        (tmp_path / file).write_bytes(data)
        problems = verify_home(home)
        try:
            assert histories(home) == whole, attempt
        except StorageError as error:
            reported += 1
            assert problems and "journal" in str(error), attempt
    assert reported > 10 or file.endswith("mark")


@pytest.mark.parametrize("files", ["journal.db-wal", "journal.db"])
def test_a_deleted_file_of_the_journal_is_no_fresh_start(killed_home, machine, files):
    shutil.copytree(killed_home, machine.home.path, ignore=shutil.ignore_patterns("*.sock"))
    Path(machine.home.join(files)).unlink()
    before = {path: path.read_bytes() for path in Path(machine.home.path).glob("journal.db")}
    assert "is damaged: it held" in machine.outlast("ls", code=1).stderr
    assert "is damaged: it held" in machine.outlast("doctor", "--verify", code=1).stdout
    assert before == {path: path.read_bytes() for path in before}
    Path(machine.home.join("journal.db-mark")).unlink()
    assert len(machine.json("ls")) == (3 if files.endswith("wal") else 0)


def test_a_damaged_claim_parks_and_a_shortened_output_is_not_believed(rig, take):
    wait, go_on = take.gate()
    harms = {
        "zeros": (".claim", lambda data: bytes(len(data))),
        "empty": (".claim", lambda data: b""),
        "noise": (".claim", lambda data: data.replace(b'"code": 3', b'"code": 0')),
        "short": (".out", lambda data: data[:3]),
    }
    sessions = {}
    for name in harms:
        (folder := take.root / name).mkdir()
        task = take.play(name, take.shell(name, wait))
        started = take.call("session.start", workspace=str(folder), task=task, env=take.env)
        take.has_begun(session := started["session"]["id"], name)
        sessions[name] = session
    wrappers = rig.cast("wrapper")
    end(rig.cast("host") + rig.cast("keeper"))
    go_on()
    wait_for(lambda: not any(map(is_alive, wrappers)))
    for name, (suffix, change) in harms.items():
        (path,) = Path(rig.home.spools).glob(f"{sessions[name]}*{suffix}")
        harmed = change(path.read_bytes())
        assert harmed != path.read_bytes()
        path.write_bytes(harmed)
    for session in sessions.values():
        take.finish(session)
    assert sorted(effect for effect, _, _ in take.parks) == sorted(harms)
    assert [take.runs(name) for name in harms] == [1] * len(harms)
    assert "Traceback" not in rig.logs()


def edited_then_stopped(rig, take):
    take.put("a", "one\n" + "a line that is worth keeping\n" * 20)
    take.finish(session := take.start("editor", GROW))
    rig.kill_all()
    (store,) = Path(rig.home.objects).glob("*/store.db")
    return session, store


def test_a_damaged_copy_of_a_file_is_named_and_never_restored(rig, take):
    session, store = edited_then_stopped(rig, take)
    with closing(sqlite3.connect(store)) as database, database:
        for blob, data in database.execute("SELECT * FROM blobs").fetchall():
            rotten = data[:20] + bytes([data[20] ^ 1]) + data[21:]
            database.execute("UPDATE blobs SET deflated = ? WHERE id = ?", (rotten, blob))
    before = take.files()
    assert "file version" in rig.machine.outlast("doctor", "--verify", code=1).stdout
    with pytest.raises(StorageError, match="file version"):
        changes.diff(take.client, session)
    assert "file version" in str(rig.machine.outlast("undo", session, "--yes", code=1))
    assert take.files() == before and "Traceback" not in rig.logs()


def test_a_ruined_store_stops_changes_until_it_is_moved_away(rig, take):
    session, store = edited_then_stopped(rig, take)
    for path in store.parent.glob("store.db*"):
        path.write_bytes(b"rot" * 5000)
    before = take.files()
    assert str(store) in rig.machine.outlast("doctor", "--verify", code=1).stdout
    take.send(session, take.play("again", call("write", path="b", content="new")))
    take.finish(session)
    assert "move that folder away" in rig.model.requests[-1].results[-1]
    assert take.files() == before and store.read_bytes() == b"rot" * 5000
    rig.kill_all()
    store.parent.rename(rig.folder / "evidence")
    take.send(session, take.play("anew", call("write", path="b", content="new")))
    take.finish(session)
    assert [entry["path"] for entry in changes.diff(take.client, session)["files"]] == ["b"]
    assert verify_home(rig.home) == []


def test_a_damaged_pack_is_found(machine):
    machine.write("a", "one\n")
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"], ["repack", "-q"]):
        machine.git(*words)
    (store := Path(machine.home.objects, "any")).mkdir(parents=True)
    sqlite3.connect(store / "store.db").close()
    shutil.copytree(machine.project / ".git" / "objects" / "pack", store / "pack")
    assert verify_home(machine.home) == []
    (pack,) = store.glob("pack/*.pack")
    data = pack.read_bytes()
    pack.unlink()
    pack.write_bytes(data[:30] + b"!" + data[31:])
    assert verify_home(machine.home) == [
        f"{pack} is damaged, and so is the repository's pack of that name."
    ]
