"""Who else works in a project, as a model is told it."""

from typing import TYPE_CHECKING

from outlast.display import one_line
from outlast.journal.summary import SessionInfo
from outlast.team import mail

if TYPE_CHECKING:
    from outlast.agent.session import Session

MOST_SHOWN = 40


def describe(session: Session) -> str:
    everyone = {
        info.id: info
        for info in session.runtime.sessions.all()
        if info.project == session.project and info.role != "exec" and info.state != "archived"
    }
    others = sorted(
        (info for info in everyone.values() if info.id != session.id),
        key=lambda info: (info.state in ("working", "waiting"), info.updated),
        reverse=True,
    )
    lines = [_line(session, info, everyone.get(info.parent or "")) for info in others[:MOST_SHOWN]]
    if len(others) > MOST_SHOWN:
        lines.append(f"And {len(others) - MOST_SHOWN} more, idle for longer.")
    timers = [each for each in session.state.running.values() if each.kind == "timer"]
    lines = lines or ["Nobody else works in this project."]
    return "\n".join([*lines, *(f"Your {timer.id}, {timer.label}" for timer in timers)])


def _line(session: Session, info: SessionInfo, parent: SessionInfo | None) -> str:
    relation = f" ({info.role} of {parent.name})" if parent else ""
    state = f"{info.state} {one_line(info.detail, 80)}".strip()
    if info.role == "guest" and info.state == "idle":
        is_there = session.runtime.sessions.load(info.id).mid_turn
        state = "connected over MCP" if is_there else "gone; reads its mail if it rejoins"
    parts = [f"{info.name}{relation}: {state}"]
    if info.task and info.role != "guest":
        parts.append(f"task: {one_line(info.task, 120)}")
    if info.workspace != session.root:
        parts.append(f"in {info.workspace}")
    if info.changed_files:
        parts.append(f"changed: {one_line(', '.join(info.changed_files), 200)}")
    if progress := mail.progress(session, info.id):
        parts.append(f"your last mail: {progress}")
    return "; ".join(parts)
