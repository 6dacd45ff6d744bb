"""Git's index: one of a commit's own, and keeping the user's in step with HEAD. Blocks."""

import os
import shutil
import tempfile
import time
from collections.abc import Collection

from outlast.errors import Conflict, OutlastError
from outlast.faults import fault_point
from outlast.workspace.git import Git, said
from outlast.workspace.merge import merge

Entry = tuple[str, str]  # git's mode and blob
NO_ENTRY: Entry = ("0", "")
LOCK_PATIENCE_S = 2  # an editor's `git status` holds the index for a moment
_NAMES_LIMIT_CHARS = 8000  # well within every system's command line


def entries_in(git: Git, commit: str, names: Collection[str]) -> dict[str, Entry]:
    """At least those of these names."""
    few = names if sum(len(name) + 3 for name in names) < _NAMES_LIMIT_CHARS else ()
    listed = git.names("--literal-pathspecs", "ls-tree", "-r", "-z", commit, "--", *few)
    rows = (line.partition("\t") for line in listed)
    return {name: (about[:6], about.split()[2]) for about, _, name in rows}


def commit_alone(git: Git, index: str, head: str, entries: dict[str, Entry], message: str) -> str:
    """Commit HEAD's tree with these entries in it. Returns what git and its hooks said."""
    with tempfile.TemporaryDirectory() as folder:
        own = git.with_index(copy := os.path.join(folder, "index"))
        if os.path.exists(index):
            shutil.copy2(index, copy)  # its stat data saves git from reading every file
        own.run("read-tree", *(("--reset", head) if head else ("--empty",)))
        _update(own, entries)
        if git.resolve("HEAD") != head:
            raise Conflict("HEAD moved while the commit was being prepared. Try again.")
        fault_point("workspace.commit.before")
        done = own.attempt("commit", "--file=-", input=message.encode())
        fault_point("workspace.commit.after")
    if done.returncode:
        raise OutlastError(f"git made no commit:\n{said(done)}")
    return said(done)


def changes_in(git: Git, commit: str) -> dict[str, tuple[Entry, Entry]]:
    return _differences(git, "diff-tree", "-r", "--root", "--no-commit-id", commit)


def follow(git: Git, index: str, commit: str, made: dict[str, tuple[Entry, Entry]]) -> None:
    """The index moves along with HEAD, so that what is staged is what was staged before."""
    deadline = time.monotonic() + LOCK_PATIENCE_S
    while True:
        try:
            return _update(git, _moved(git, commit, made))
        except OutlastError as error:
            if "index.lock" not in str(error):
                raise
            if time.monotonic() > deadline:
                raise Conflict(
                    f"Committed as {commit[:12]}, but git's index is locked, and shows the commit "
                    f"in reverse. Let the other git finish, or remove {index}.lock if none runs. "
                    "Then run this command again."
                ) from None
            time.sleep(0.05)


def _moved(git: Git, commit: str, made: dict[str, tuple[Entry, Entry]]) -> dict[str, Entry]:
    staged = _differences(git, "diff-index", "--cached", "--ita-invisible-in-index", commit)
    updates, overlapping = {}, {}
    for name in staged.keys() & made.keys():
        (new, mine), base = staged[name], made[name][0]
        if mine == base:
            updates[name] = new
        elif new == NO_ENTRY:
            overlapping[name] = new
        elif mine != NO_ENTRY:
            sides = (blob and git.run("cat-file", "blob", blob) for _, blob in (base, mine, new))
            merged = merge(*(side or b"" for side in sides))
            mode = new[0] if mine[0] == base[0] else mine[0]
            entry = mode, git.line("hash-object", "-w", "--stdin", input=merged.data)
            (overlapping if merged.overlaps else updates)[name] = entry
    # Staged lines that the folder still has came after the commit's. Others came before, and
    # would take the commit back with the user's next one.
    outdated = git.names("diff", "--name-only", "--no-renames", "-z") if overlapping else ()
    return updates | {name: overlapping[name] for name in outdated if name in overlapping}


def _differences(git: Git, command: str, *args: str) -> dict[str, tuple[Entry, Entry]]:
    """Git's raw format: `:MODE MODE BLOB BLOB STATUS`, then the name."""
    fields = iter(git.names(command, "-z", "--raw", "--no-renames", *args, "--"))
    found = {}
    for about, name in zip(fields, fields, strict=True):
        old_mode, new_mode, old, new, _ = about[1:].split()
        found[name] = _entry(old_mode, old), _entry(new_mode, new)
    return found


def _entry(mode: str, blob: str) -> Entry:
    return (mode, blob) if int(mode) else NO_ENTRY


def _update(git: Git, entries: dict[str, Entry]) -> None:
    if not entries:
        return
    blobs = (blob for _, blob in entries.values() if blob)
    no_blob = "0" * len(next(blobs, "") or git.line("hash-object", "--stdin"))
    lines = (
        os.fsencode(f"{mode} {blob or no_blob}\t{name}\0")
        for name, (mode, blob) in sorted(entries.items(), key=lambda item: item[1] != NO_ENTRY)
    )
    git.run("update-index", "--add", "--replace", "-z", "--index-info", input=b"".join(lines))
