"""What a session's outside tools come from: each MCP server, and the user's own functions."""

import functools
import hashlib
import os
import shlex
import sys
from collections.abc import Mapping

import msgspec

from outlast.config.schema import Config, McpServer
from outlast.config.text import Stamp, read_settings, stamp
from outlast.errors import UsageError
from outlast.extensions.definitions import Declared, declared_servers
from outlast.home import Home
from outlast.sandbox.policy import is_hidden

OWN_TOOLS = ""  # the worker's name, which no MCP server can have


class Functions(msgspec.Struct, frozen=True):
    """Where the worker finds the user's tools."""

    files: dict[str, str]  # the text of each, by path
    modules: list[str]
    entry_points: bool


class Source(msgspec.Struct, frozen=True):
    name: str
    digest: str  # of all that decides what runs and what it is given
    origin: Declared | Functions
    grants: McpServer

    @property
    def label(self) -> str:
        return f"The MCP server {self.name}" if self.name else "The process for your own tools"

    @property
    def is_confined(self) -> bool:
        is_remote = isinstance(self.origin, Declared) and bool(self.origin.definition.url)
        return self.grants.sandbox and not is_remote

    def command_to_set(self, setting: str, *values: str) -> str:
        """For the user to copy into a shell. A repository may have chosen the names in it."""
        from outlast.config.validation import spell

        key = spell(("mcp", self.name, setting) if self.name else ("tools", setting))
        return f"`outlast config set {shlex.join([key, *values])}`"


def mcp_sources(
    home: Home, workspace: str, config: Config, from_editor: str = ""
) -> tuple[list[Source], list[str]]:
    hidden = functools.partial(is_hidden, home, workspace, config, os.environ)
    servers, problems = declared_servers(home, workspace, from_editor, hidden)
    sources = []
    for server in servers:
        grants = config.mcp.get(server.name, McpServer())
        if grants.enabled:
            given = (grants.secrets, grants.sandbox, grants.writable, grants.domains)
            digest = digest_of(server.name, server.definition, *given)
            sources.append(Source(server.name, digest, server, grants))
    return sources, problems


def function_sources(
    home: Home, config: Config, env: Mapping[str, str]
) -> tuple[list[Source], list[str]]:
    """One source, or none if the user has no tools."""
    settings = config.tools
    files, modules, problems = {}, [], []
    for name in settings.modules:
        if not name.endswith(".py"):
            modules.append(name)
            continue
        # Never from the workspace: a repository could put its own file at that path.
        path = os.path.join(home.path, os.path.expanduser(name))
        try:
            if (text := read_settings(path)) is None:
                raise UsageError(f"{path}, named in tools.modules, does not exist.")
            files[path] = text
        except UsageError as error:
            problems.append(str(error))
    folders = filter(os.path.isabs, [*env.get("PYTHONPATH", "").split(os.pathsep), *sys.path])
    packages = [name for folder in folders for name in _tool_packages(folder, stamp(folder))]
    origin = Functions(files, modules, entry_points=bool(packages or settings.python))
    if not (files or modules or origin.entry_points):
        return [], problems
    grants = McpServer(
        secrets=settings.secrets, sandbox=settings.sandbox, start_timeout_s=settings.start_timeout_s
    )
    digest = digest_of(origin, packages, grants, settings.python)
    return [Source(OWN_TOOLS, digest, origin, grants)], problems


@functools.lru_cache(maxsize=64)
def _tool_packages(folder: str, _: Stamp) -> list[str]:
    """Installed packages that offer tools. `importlib.metadata` takes 20 times as long to say."""
    try:
        packages = [name for name in os.listdir(folder) if name.endswith(".dist-info")]
    except OSError:
        return []
    found = []
    for name in sorted(packages):
        try:
            with open(os.path.join(folder, name, "entry_points.txt"), "rb", buffering=0) as file:
                if b"[outlast.tools]" in file.read():
                    found.append(name)
        except OSError:
            continue
    return found


def digest_of(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:32]
