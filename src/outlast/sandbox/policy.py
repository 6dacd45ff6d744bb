"""The one policy: which paths a session may read and write. Adapters and file tools enforce it."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from outlast.config.loading import project_folders
from outlast.errors import ToolError
from outlast.home import Home
from outlast.sandbox import places
from outlast.sandbox.repository import CONTROLS, Repository, find_repository
from outlast.system import disk, transport

if TYPE_CHECKING:
    from outlast.agent.session import Session
    from outlast.config.schema import Config, Sandbox

_OWN_SETTINGS = (".outlast", ".mcp.json")
# File tools run in the host, where these hold other processes' environments and terminals.
_KERNEL_VIEWS = ("/proc", "/dev")
SHARED_TMP = "/tmp"
# Folders of sockets, which under bubblewrap commands get empty or private.
REPLACED = (SHARED_TMP, "/var/tmp", "/run")


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def deepest(path: str, folders: Iterable[str], *, any_case: bool = False) -> str:
    """The longest of the folders that holds the path, or ""."""
    if any_case:  # for what is forbidden: `.MCP.json` may be `.mcp.json` on this disk
        path = path.lower()
        holding = (f for f in folders if path.startswith(low := f.lower()) and within(path, low))
        return max(holding, key=len, default="")
    return max((folder for folder in folders if within(path, folder)), key=len, default="")


@dataclasses.dataclass(frozen=True)
class Policy:
    """All paths are real and absolute. Where they nest, the deepest one decides."""

    mode: str
    workspace: str
    user_home: str
    tmp: str
    cache: str
    writable: tuple[str, ...]
    protected: tuple[str, ...]  # read-only, though inside something writable
    sealed: tuple[str, ...]  # hidden, and no grant opens them
    credentials: tuple[str, ...]  # hidden until granted
    readable: tuple[str, ...]  # shown, though inside something hidden
    repository: Repository
    replaces_tmp: bool = False  # commands see `tmp` at /tmp
    own_outputs: str = ""  # how the paths of the session's full outputs begin, for file tools

    @property
    def hidden(self) -> tuple[str, ...]:
        return self.sealed + self.credentials

    @functools.cached_property
    def _hidden_in_lower_case(self) -> tuple[str, ...]:
        return tuple(path.lower() for path in self.hidden)

    def read_rule(self, path: str) -> str | None:
        """The rule that forbids reading this real path, if one does."""
        if not path.lower().startswith(self._hidden_in_lower_case):  # search asks for each result
            return None
        hidden = deepest(path, self.hidden, any_case=True)
        if not hidden or len(deepest(path, self.writable + self.readable)) > len(hidden):
            return None
        if hidden in self.credentials:
            return "credentials are hidden"
        return "it is Outlast's own, or listed in sandbox.hidden"

    def showing(self, paths: Iterable[str]) -> Policy:
        """With these visible where a backend would put a private folder in their place."""
        # Never a path inside a writable folder, which a command could swap for a link.
        tops = (deepest(path, (self.workspace, *self.writable)) or path for path in paths)
        shown = [top for top in tops if top == self.tmp or deepest(top, REPLACED)]
        return dataclasses.replace(self, readable=(*self.readable, *shown)) if shown else self

    def write_rule(self, path: str) -> str | None:
        if (rule := self.read_rule(path)) or self.mode == "off":
            return rule
        if protected := deepest(path, self.protected, any_case=True):
            if os.path.basename(protected) in _OWN_SETTINGS:
                return "Outlast's settings and .mcp.json are protected"
            if os.path.basename(protected) in (".git", *CONTROLS):
                return "git's hooks and config are protected"
            return "a protected path, such as .git/hooks or .mcp.json, is a link to it"
        writable = deepest(path, self.writable)
        if writable and len(writable) >= len(deepest(path, self.hidden)):
            return None
        if self.mode == "read-only":
            return "the session is read-only"
        return "only the workspace, the temporary folder and the cache are writable"

    def check_read(self, real: str) -> None:
        if self.own_outputs and real.startswith(self.own_outputs):
            return
        rule = self.read_rule(real)
        if deepest(real, _KERNEL_VIEWS) and not within(real, self.workspace):
            rule = "devices and other processes are hidden"
        if rule:
            raise ToolError(f"The sandbox forbids reading {real}: {rule}. {self.way_on(real)}")

    def check_write(self, real: str) -> None:
        if rule := self.write_rule(real) or self._git_rule(real):
            raise ToolError(f"The sandbox forbids writing {real}: {rule}. {self.way_on(real)}")

    def _git_rule(self, path: str) -> str | None:
        """File tools also keep out of the repositories that no mount covers, such as submodules."""
        names = path.removeprefix(self.workspace).lower().split(os.sep)
        if self.mode != "off" and ".git" in names:
            inside = names[names.index(".git") + 1 :]
            if not inside or set(inside) & set(CONTROLS):
                return "git's hooks and config are protected"
        return None

    def locate(self, path: str) -> str:
        """Where a path that a command would use really is: commands may have their own /tmp."""
        path = os.path.normpath(path)
        if not self.replaces_tmp or not within(path, SHARED_TMP):
            return path
        named = (self.workspace, self.user_home, *self.writable, *self.readable, *self.hidden)
        if within(deepest(path, named), SHARED_TMP):
            return path
        return self.tmp + path.removeprefix(SHARED_TMP)

    def grant_refusal(self, path: str) -> str | None:
        """Why nobody may grant this real path, if so."""
        if deepest(path, self.sealed, any_case=True) and self.write_rule(path):
            return "it is Outlast's own, or listed in sandbox.hidden"
        if any(within(sealed, path) for sealed in self.sealed[:2]):
            return "it contains Outlast's home"
        if os.path.basename(deepest(path, self.protected, any_case=True)) in _OWN_SETTINGS:
            return "only the user edits Outlast's settings and .mcp.json"
        if self.mode == "read-only" and not self.read_rule(path):
            return "the session is read-only"
        return None

    def way_on(self, path: str) -> str:
        if self.mode == "off" or self.grant_refusal(path):
            return "Leave it alone, or ask the user to do it."
        return "If it is needed, use `shell` with `grant` set to that path and a `reason`."

    def granting(self, paths: Iterable[str], *, configured: bool = False) -> Policy:
        """A credential that is granted becomes readable; any other path becomes writable."""
        policy = self
        for path in paths:
            # A command may since have put a link there, which would carry the grant elsewhere.
            if self.grant_refusal(path) or os.path.realpath(path) != path:
                continue
            if configured:  # an external agent's own folder, with its login in it
                credentials = tuple(each for each in policy.credentials if not within(each, path))
                policy = dataclasses.replace(policy, credentials=credentials)
            if deepest(path, policy.credentials if configured else self.credentials):
                credentials = tuple(each for each in policy.credentials if each != path)
                readable = (*policy.readable, path)
                policy = dataclasses.replace(policy, credentials=credentials, readable=readable)
            else:
                protected = tuple(each for each in policy.protected if not within(path, each))
                inside = deepest(path, policy.writable)
                writable = policy.writable if inside else (*policy.writable, path)
                policy = dataclasses.replace(policy, protected=protected, writable=writable)
        return policy


def build_policy(
    home: Home,
    workspace: str,
    mode: str,
    settings: Sandbox,
    env: Mapping[str, str],
    *,
    session_id: str = "none",
    project: str = "",
    backend: str = "",
) -> Policy:
    tmp = os.path.realpath(places.tmp_folder(home, session_id))
    cache = os.path.realpath(places.cache_folder(home, project or workspace))
    user_home = places.user_home(env)
    repository = find_repository(workspace, user_home)
    writable = [tmp, cache]
    if mode != "read-only":
        writable.append(workspace)
        for path in (*repository.folders, *spell_out(settings.writable, workspace, user_home)):
            # A link inside a writable folder is a command's to redirect, so it is not followed.
            if not deepest(path, writable):
                writable.append(os.path.realpath(path))
    sealed = [home.path, os.path.realpath(home.work)]
    credentials: list[str] = []
    if mode == "off":
        sealed.pop()
    else:
        sealed.append(os.path.join(user_home, ".outlast"))  # the usual home, if this is another
        if transport.address(home.path, "keeper").startswith(transport.runtime_folder()):
            sealed.append(os.path.realpath(transport.runtime_folder()))
        sealed += filter(os.path.isabs, [env.get("XDG_RUNTIME_DIR", "")])
        sealed += map(os.path.realpath, spell_out(settings.hidden, workspace, user_home))
        credentials = [path for path in places.credentials(env) if not within(workspace, path)]
    readable = [home.join("skills")]
    if mode == "read-only":
        readable += [workspace, *repository.folders]
    settings_files = [
        os.path.join(f, name) for f in project_folders(workspace) for name in _OWN_SETTINGS
    ]
    protected = [*repository.protected, *settings_files]
    protected += [os.path.realpath(path) for path in protected if os.path.islink(path)]
    return Policy(
        mode=mode,
        workspace=workspace,
        user_home=user_home,
        tmp=tmp,
        cache=cache,
        writable=tuple(writable),
        protected=tuple(protected),
        sealed=tuple(dict.fromkeys(sealed)),
        credentials=tuple(dict.fromkeys(credentials)),
        readable=tuple(readable),
        repository=repository,
        replaces_tmp=backend == "bubblewrap",
        own_outputs=os.path.join(home.spools, f"{session_id}-"),
    )


def spell_out(paths: Iterable[str], workspace: str, user_home: str) -> list[str]:
    """Makes paths absolute as the user means them: from `~`, or from the workspace."""
    expanded = (user_home + p[1:] if p[:2] in ("~", "~/", "~\\") else p for p in paths)
    return [os.path.normpath(os.path.join(workspace, path)) for path in expanded]


def for_session(session: Session) -> Policy:
    """The session's policy with its remembered grants. While it is unchanged, one `lstat`."""
    try:
        git_identity = os.lstat(os.path.join(session.root, ".git")).st_ino
    except OSError:
        git_identity = 0
    settings = session.settings
    return _cached(
        session.home,
        session.id,
        session.root,
        session.project,
        settings.sandbox,
        settings.backend,
        session.config.sandbox,
        tuple((name, session.env[name]) for name in places.VARIABLES if name in session.env),
        session.runtime.sandboxes.rules.subjects(session.project, "path"),
        git_identity,
    )


@functools.lru_cache(maxsize=256)
def _cached(
    home: Home,
    session_id: str,
    workspace: str,
    project: str,
    mode: str,
    backend: str,
    settings: Sandbox,
    env: tuple[tuple[str, str], ...],
    granted: tuple[str, ...],
    _git_identity: int,
) -> Policy:
    policy = build_policy(
        home,
        workspace,
        mode,
        settings,
        dict(env),
        session_id=session_id,
        project=project,
        backend=backend,
    )
    return policy.granting(granted)


def is_hidden(
    home: Home, workspace: str, config: Config, env: Mapping[str, str], path: str
) -> bool:
    """For what is read on a repository's say-so, whatever the session's mode."""
    policy = build_policy(home, workspace, "workspace-write", config.sandbox, env)
    try:
        policy.check_read(disk.canonical(path))
    except ToolError:
        return True
    return False
