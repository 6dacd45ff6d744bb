"""What to do about a call, given what the journal and the disk say of it. No I/O."""

from typing import Literal, NamedTuple

from outlast.journal.events import Kind

Finding = Literal[
    "unknown",  # this kind of call leaves no evidence
    "unstarted",  # the keeper never claimed it; the file holds its old bytes
    "running",  # its process lives; some of the files hold their new bytes
    "finished",  # there is an exit record; the file holds its new bytes
    "lost",  # claimed, with no exit record and no process
    "foreign",  # the file holds neither its old bytes nor its new ones
    "changed",  # a lost check's toolchain is not the one that was admitted
]
Action = Literal[
    "run",  # prepare and perform, as if for the first time
    "use",  # the stored result stands
    "adopt",  # collect what is under way or over
    "repeat",  # perform the stored plan again, as a new attempt
    "finish",  # publish the other files
    "record",  # the file was published: only the result is missing
    "conflict",  # keep both versions
    "park",
]


class Evidence(NamedTuple):
    finding: Finding
    text: str = ""  # shown to the person if the session parks


_INTENT_ONLY: dict[tuple[Kind, Finding], Action] = {
    ("read", "unknown"): "run",
    ("repeatable", "unknown"): "repeat",
    ("check", "unstarted"): "repeat",
    ("check", "running"): "adopt",
    ("check", "finished"): "adopt",
    ("check", "lost"): "repeat",
    ("file", "unstarted"): "run",  # afresh, since a power cut may have taken the planned bytes
    ("file", "running"): "finish",
    ("file", "finished"): "record",
    ("file", "foreign"): "conflict",
    ("command", "unstarted"): "run",
    ("command", "running"): "adopt",
    ("command", "finished"): "adopt",
    ("wait", "unknown"): "adopt",
}


def decide(intent: Kind | None, has_result: bool, finding: Finding = "unknown") -> Action:
    """Whatever the table does not name, contradictions included, parks."""
    if has_result:
        return "use"
    if intent is None:
        return "run"
    return _INTENT_ONLY.get((intent, finding), "park")
