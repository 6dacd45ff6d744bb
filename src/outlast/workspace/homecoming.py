"""Merging a worktree's branch where its session started, with the user's own git. Blocks."""

import itertools
import os
from collections.abc import Mapping
from typing import Any

from outlast.errors import Conflict, OutlastError
from outlast.workspace.git import BARS_A_MERGE, Git, refuse_if_under_way, said
from outlast.workspace.projects import project_of
from outlast.workspace.versions import lineage, name_some, printable

_ASKED_AT_ONCE = 50


def merge(info: Mapping[str, Any], message: str | None, env: Mapping[str, str]) -> dict[str, Any]:
    name = info["name"]
    if project_of(info["workspace"]) != project_of(info["origin"]):
        raise Conflict(
            f"Nothing was merged: {info['workspace']} is no longer a worktree of {info['origin']}. "
            "Run `git worktree repair` in the latter."
        )
    theirs, ours = (_at_top(Git(info[folder], env)) for folder in ("workspace", "origin"))
    for git in (theirs, ours):
        refuse_if_under_way(git, BARS_A_MERGE)
    if stranded := _in_other_repositories(theirs):
        raise Conflict(
            f"Nothing was merged: git would leave out the work in {name_some(stranded)}, in "
            f"{theirs.folder}. For a new repository, remove its .git or ignore it. For a "
            "submodule, commit the work there or move it out."
        )
    theirs.run("add", "--all")
    if theirs.attempt("diff", "--cached", "--quiet").returncode:
        subject = message or info["task"].strip().partition("\n")[0][:72] or f"Work of {name}"
        theirs.run("commit", "--file=-", input=subject.encode())
    tip, before = theirs.resolve("HEAD"), ours.resolve("HEAD")
    branch, into = (git.line("branch", "--show-current") for git in (theirs, ours))
    result = {"branch": branch or tip[:12], "into": into or "HEAD", "worktree": theirs.folder}
    if ours.is_ancestor(tip):
        return result | {"commit": "", "files": []}
    if doomed := _ignored_in_the_way(ours, tip):
        raise Conflict(
            f"Nothing was merged: it would overwrite the ignored {name_some(doomed)}, of which "
            "git keeps no copy. Move those away, or delete them in the worktree, and merge again."
        )
    # A stash would take other sessions' work out of the folder, and may not come back cleanly.
    options = ("--no-edit", "--no-autostash", *(("-m", message) if message else ()))
    done = ours.attempt("merge", *options, branch or tip)
    if done.returncode:
        clashes = ours.names("diff", "--name-only", "--diff-filter=U", "-z")
        if ours.resolve("MERGE_HEAD"):
            ours.run("merge", "--abort")  # others may be working in that folder
        if not clashes:
            raise OutlastError(f"git merged nothing:\n{said(done)}")
        raise Conflict(
            f"Nothing was merged: {branch or tip} and {into or before} conflict in "
            f"{name_some(clashes)}. Run `git merge {branch or tip}` and resolve them yourself, or "
            f'`outlast run -r {name} "merge {into or before} and resolve the conflicts"`.'
        )
    files = ours.names("diff", "--name-only", "-z", before, "HEAD")
    return result | {"commit": ours.resolve("HEAD"), "files": list(map(printable, files))}


def _at_top(git: Git) -> Git:
    return Git(git.line("rev-parse", "--show-toplevel"), git.env)


def _in_other_repositories(git: Git) -> list[str]:
    """Folders whose files `git add` passes over, or stores as a link that leads nowhere."""
    untracked = git.names("ls-files", "--others", "--exclude-standard", "-z")
    found = [name.rstrip("/") for name in untracked if name.endswith("/")]
    for about, _, name in (row.partition("\t") for row in git.names("ls-files", "--stage", "-z")):
        if about.startswith("160000") and os.path.isdir(inner := os.path.join(git.folder, name)):
            inside = os.listdir(inner)  # a worktree's submodules begin as empty folders
            if Git(inner, git.env).run("status", "--porcelain") if ".git" in inside else inside:
                found.append(name)
    return found


def _ignored_in_the_way(git: Git, tip: str) -> list[str]:
    """Git takes these for expendable, and heeds --no-overwrite-ignore only in a fast-forward."""
    listing = ("diff", "--name-only", "--no-renames", "-z")
    new = set(git.names(*listing, "--diff-filter=A", "HEAD", tip, "--"))
    new &= set(git.names(*listing, f"HEAD...{tip}", "--"))
    in_the_way = [
        name
        for name in sorted({each for path in new for each in lineage(path)})
        if os.path.lexists(real := os.path.join(git.folder, name))
        and (name in new or os.path.islink(real) or not os.path.isdir(real))
    ]
    ignored = ("--literal-pathspecs", "ls-files", "-z", "-oi", "--exclude-standard", "--")
    return [
        name
        for some in itertools.batched(in_the_way, _ASKED_AT_ONCE, strict=False)
        for name in git.names(*ignored, *some)
    ]
