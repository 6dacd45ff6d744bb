"""The policy as file tools see it, and as Seatbelt is told it."""

import os
import re
import subprocess

import pytest

from outlast.config.schema import Sandbox
from outlast.errors import ToolError
from outlast.home import Home
from outlast.sandbox import denials, seatbelt
from outlast.sandbox.permissions import read_grant
from outlast.sandbox.policy import build_policy
from outlast.system import disk

posix_only = pytest.mark.skipif(os.name == "nt", reason="links and POSIX messages")


@pytest.fixture
def top(tmp_path):
    for name in ("project/.git/hooks", "user/.ssh", "user/.outlast", "elsewhere"):
        (tmp_path / name).mkdir(parents=True)
    return tmp_path.resolve()


def policy_for(top, mode="workspace-write", workspace="project", backend="", **settings):
    home, env = Home(top / "user/.outlast"), {"HOME": str(top / "user")}
    return build_policy(
        home, str(top / workspace), mode, Sandbox(**settings), env, session_id="s1", backend=backend
    )


def access(policy, path):
    allowed = ""
    for letter, check in (("r", policy.check_read), ("w", policy.check_write)):
        try:
            check(disk.canonical(path))
            allowed += letter
        except ToolError as error:
            assert "forbids" in str(error)
    return allowed


@pytest.mark.parametrize(
    ("path", "default", "read_only"),
    [
        ("project/new/file", "rw", "r"),
        ("project/.github/hooks/config", "rw", "r"),
        ("project/.git/info/exclude", "rw", "r"),
        ("project/.git/hooks/pre-commit", "r", "r"),
        ("project/.git/config", "r", "r"),
        ("project/.git/modules/lib/config", "r", "r"),
        ("project/vendor/lib/.git/hooks/pre-push", "r", "r"),
        ("project/vendor/lib/.git/hooks/my.gitfile", "r", "r"),
        ("project/.mcp.json", "r", "r"),
        ("project/.MCP.json", "r", "r"),
        ("project/.outlast/config.toml", "r", "r"),
        ("project-2/file", "r", "r"),
        ("project/../elsewhere/file", "r", "r"),
        ("user/.ssh/id", "", ""),
        ("user/.outlast/journal.db", "", ""),
        ("user/.outlast/spools/s1-4.0-0/out", "r", "r"),
        ("user/.outlast/spools/s2-4.0-0/out", "", ""),
        ("user/.outlast-work/tmp/s1/file", "rw", "rw"),
        ("user/.outlast-work/tmp/s2/file", "", ""),
    ],
)
def test_what_each_mode_allows(top, path, default, read_only):
    assert access(policy_for(top), top / path) == default
    assert access(policy_for(top, "read-only"), top / path) == read_only


def test_settings_add_to_the_policy_and_the_deepest_path_decides(top):
    policy = policy_for(top, writable=("../elsewhere",), hidden=("private", "~/notes"))
    assert access(policy, top / "elsewhere/file") == "rw"
    assert access(policy, top / "project/private/file") == ""
    assert access(policy, top / "user/notes") == ""


def test_a_grant_opens_one_thing(top):
    names = ("elsewhere", "user/.ssh", "user/.outlast", "user", "project/.mcp.json")
    policy = policy_for(top).granting([str(top / name) for name in names])
    assert [access(policy, top / name) for name in names] == ["rw", "r", "", "r", "r"]


@posix_only
def test_links_that_a_command_could_make_open_nothing(top):
    (top / "project/key").symlink_to(top / "user/.ssh/id")
    (top / "project/out").symlink_to(top / "elsewhere")
    (top / "granted").symlink_to(top / "elsewhere")
    policy = policy_for(top, writable=("out",)).granting([str(top / "granted")])
    assert access(policy, top / "project/key") == ""
    assert access(policy, top / "project/out/file") == "r"


def test_a_git_pointer_counts_only_if_the_repository_points_back(top):
    git = ["git", "-C", str(top / "elsewhere"), "-c", "user.name=t", "-c", "user.email=t@t.test"]
    for words in (
        ["init"],
        ["commit", "--allow-empty", "-m", "1"],
        ["worktree", "add", "../linked"],
    ):
        subprocess.run(git + words, check=True, capture_output=True)
    (top / "forged").mkdir()
    (top / "forged/.git").write_bytes((top / "linked/.git").read_bytes())
    assert access(policy_for(top, workspace="linked"), top / "elsewhere/.git/objects/x") == "rw"
    assert access(policy_for(top, workspace="forged"), top / "elsewhere/.git/objects/x") == "r"


@pytest.mark.parametrize("grant", ["", "a b", "*", "localhost", "a.test:0", "/a\0b", "http://"])
def test_a_bad_grant_says_what_is_wanted(top, grant):
    with pytest.raises(ToolError, match="one absolute path or one domain"):
        read_grant(grant, policy_for(top))


@posix_only
@pytest.mark.parametrize(
    "message",
    [
        "touch: cannot touch '{}': Read-only file system",
        "/usr/bin/bash: line 1: {}: Permission denied",
        "OSError: [Errno 30] Read-only file system: '{}'",
        "Error: EROFS: read-only file system, mkdir '{}'",
        "error: failed to create `{}`\n\nCaused by:\n  Read-only file system (os error 30)",
        "pnpm: ENOENT: no such file or directory, mkdir '{}'",
        "go: open {}: operation not permitted",
    ],
)
def test_a_denial_is_recognised_in_each_tools_words(top, message):
    outside, inside = top / "elsewhere/file", top / "project/file"
    note = denials.explain(policy_for(top), frozenset(), message.format(outside), 1)
    assert f"{outside} cannot be written: only the workspace" in note and "`grant`" in note
    assert str(inside) not in denials.explain(
        policy_for(top), frozenset(), message.format(inside), 1
    )


@pytest.mark.parametrize(
    ("message", "advice"),
    [
        ("error: gpg failed to sign the data", "--no-gpg-sign"),
        ("Error: getaddrinfo EAI_AGAIN files.test", "NODE_USE_ENV_PROXY=1"),
        ("OSError: [Errno 18] Invalid cross-device link: 'a' -> 'b'", "Copy instead"),
    ],
)
def test_a_failure_that_names_no_rule_is_explained(top, message, advice):
    policy = policy_for(top, backend="bubblewrap")
    assert advice in denials.explain(policy, frozenset(), message, 1)
    assert denials.explain(policy, frozenset(), message, 0) == ""


@posix_only
def test_the_seatbelt_profile(top):
    odd = top / 'pro"ject) (allow default'
    (odd / ".git").mkdir(parents=True)
    policy = policy_for(top, workspace=odd.name)
    text, paths = seatbelt.profile(policy)
    assert text.startswith("(version 1)\n(deny default)") and "allow default" not in text
    assert text.count("(") == text.count(")")
    assert re.findall(r'remote ip "(.*?)"', text) == ["localhost:*"]

    def rule(path, kind="subpath"):
        name = f'({kind} (param "P{paths.index(str(path))}"))'
        return next((n, line) for n, line in enumerate(text.splitlines()) if name in line)

    workspace, hooks = rule(odd), rule(odd / ".git/hooks")
    assert workspace[1].startswith("(allow file-read* file-write*")
    assert hooks[1].startswith("(deny file-write*") and hooks > workspace
    assert rule(odd / ".mcp.json")[1].startswith("(deny file-write*")
    assert rule(odd / ".git", "literal")[1].startswith("(deny file-write-unlink")
    for hidden in ("user/.ssh", "user/.outlast", "user/.outlast-work"):
        assert re.match(r"\(deny file-read\* file-write\* ", rule(top / hidden)[1])
    assert '(deny network-outbound (remote unix-socket (subpath (param "P' in text
    assert rule(policy.tmp) > rule(top / "user/.outlast-work")
