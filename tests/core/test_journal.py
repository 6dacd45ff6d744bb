import asyncio
import itertools
import sqlite3
import typing
from contextlib import closing

import pytest

from outlast.agent.recovery import Finding, decide
from outlast.errors import StorageError
from outlast.journal import schema
from outlast.journal.audit import audit
from outlast.journal.events import Called, Delivered, Intent, Kind, Noted, Queued, Result
from outlast.journal.store import Journal
from outlast.messages import ToolCall

KINDS, FINDINGS = typing.get_args(Kind), typing.get_args(Finding)


def test_a_result_is_always_used_and_no_intent_always_runs():
    for kind, finding in itertools.product(KINDS, FINDINGS):
        assert decide(kind, True, finding) == "use"
        assert decide(None, False, finding) == "run"


def test_an_effect_runs_again_only_on_proof_that_it_never_began():
    again = {
        (kind, finding)
        for kind, finding in itertools.product(("file", "command", "journal", "remote"), FINDINGS)
        if decide(kind, False, finding) in ("run", "repeat", "finish")
    }
    assert again == {("file", "unstarted"), ("file", "running"), ("command", "unstarted")}
    assert decide("command", False, "lost") == decide("check", False, "changed") == "park"


def test_migrations_go_forward_and_a_failed_one_changes_nothing(tmp_path):
    path = str(tmp_path / "journal.db")
    with closing(schema.open_writer(path)) as database:
        database.execute("INSERT INTO sessions VALUES ('s', 1, 0, NULL)")
    add = "ALTER TABLE sessions ADD colour DEFAULT 'red'"
    with pytest.raises(StorageError):
        schema.open_writer(path, [*schema.MIGRATIONS, [add, "nonsense"]])
    with closing(schema.open_writer(path, [*schema.MIGRATIONS, [add]])) as database:
        assert database.execute("SELECT id, colour FROM sessions").fetchall() == [("s", "red")]
    with pytest.raises(StorageError, match="Upgrade"):
        schema.open_writer(path)


@pytest.mark.parametrize("lost", [1, 2, 3])
def test_a_missing_event_is_damage_wherever_it_was(tmp_path, lost):
    path = str(tmp_path / "journal.db")

    async def write_then_read():
        with closing(Journal(path)) as journal:
            for text in "abc":
                journal.append("s", Noted(text))
            await journal.commit()
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("DELETE FROM events WHERE seq = ?", (lost,))
        with closing(Journal(path)) as journal:
            return list(journal.history("s"))

    with pytest.raises(StorageError, match=f"lacks event {lost}|held {lost} events"):
        asyncio.run(write_then_read())


CALLED, RESULT = Called(ToolCall("c", "shell", "{}")), Result("c", "shell", "")
INTENT = Intent("c", "shell", "command")


@pytest.mark.parametrize(
    ("events", "fault"),
    [
        ([CALLED, RESULT], "no intent"),
        ([CALLED, INTENT, RESULT, RESULT], "already has its result"),
        ([CALLED, INTENT, Intent("c", "shell", "command", attempt=1)], "repeats an effect"),
        ([Queued("user", "", seq=1), Delivered((1,)), Delivered((1,))], "twice"),
    ],
)
def test_the_audit_finds_broken_promises(events, fault):
    assert not list(audit(events[:-1]))
    (found,) = audit(events)
    assert fault in found
