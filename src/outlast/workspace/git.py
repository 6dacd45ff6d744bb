"""Running the user's own git, with their environment, hooks and settings."""

import os
import subprocess
from collections.abc import Mapping

from outlast.errors import Conflict, OutlastError, UsageError
from outlast.workspace.projects import find_repository
from outlast.workspace.versions import name_some

# Set when Outlast is itself run from a hook, and they would point git at another repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
# Git's files, and what each says is under way. People do commit in the middle of a rebase.
BARS_A_COMMIT = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}
BARS_A_MERGE = BARS_A_COMMIT | {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "BISECT_LOG": "bisection",
}


class Git:
    def __init__(self, folder: str, env: Mapping[str, str]) -> None:
        self.folder = folder
        self.env = {name: value for name, value in env.items() if name not in _INHERITED}

    def with_index(self, path: str) -> Git:
        other = Git(self.folder, self.env)
        other.env["GIT_INDEX_FILE"] = path
        return other

    def attempt(self, *args: str, input: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run(
                ["git", *args], cwd=self.folder, env=self.env, input=input, capture_output=True
            )
        except OSError as error:
            cause = "git is not installed" if os.path.isdir(self.folder) else "it is gone"
            raise UsageError(f"Cannot run git in {self.folder}: {cause}.") from error

    def run(self, *args: str, input: bytes = b"") -> bytes:
        done = self.attempt(*args, input=input)
        if done.returncode:
            command = next(arg for arg in args if not arg.startswith("-"))
            raise OutlastError(f"`git {command}` failed:\n{said(done)}")
        return done.stdout

    def line(self, *args: str, input: bytes = b"") -> str:
        return os.fsdecode(self.run(*args, input=input)).removesuffix("\n")

    def names(self, *args: str) -> list[str]:
        """The output of a command that was given `-z`."""
        return [os.fsdecode(name) for name in self.run(*args).split(b"\0") if name]

    def resolve(self, name: str) -> str:
        """The id, or "" if there is no such thing."""
        return self.attempt("rev-parse", "--quiet", "--verify", name).stdout.decode().strip()

    def head_and_parents(self) -> str:
        """Their ids, parted by spaces. "" before the first commit."""
        return self.attempt("rev-list", "--parents", "-1", "HEAD", "--").stdout.decode().strip()

    def is_ancestor(self, commit: str, of: str = "HEAD") -> bool:
        return self.attempt("merge-base", "--is-ancestor", commit, of).returncode == 0


def refuse_if_under_way(git: Git, signs: Mapping[str, str]) -> None:
    repository = find_repository(git.folder)
    assert repository is not None
    for name, work in signs.items():
        if os.path.exists(os.path.join(repository.git_dir, name)):
            raise Conflict(f"A {work} is under way in {git.folder}. Finish or abort it first.")
    if unmerged := {row.partition("\t")[2] for row in git.names("ls-files", "--unmerged", "-z")}:
        raise Conflict(
            f"Git has unresolved conflicts in {git.folder}: {name_some(sorted(unmerged))}. "
            "Resolve them and `git add` them first."
        )


def said(done: subprocess.CompletedProcess[bytes]) -> str:
    return (done.stdout + done.stderr).decode(errors="replace").strip()[-8000:]
