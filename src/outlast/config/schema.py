"""Every setting, with its type and default. docs/configuration.md describes them."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0)]
Name = Annotated[str, Meta(min_length=1)]
Variable = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Url = Annotated[str, Meta(pattern=r"^https?://\S+$")]
SandboxMode = Literal["read-only", "workspace-write", "off"]
MODES_LOOSEST_FIRST = ("off", "workspace-write", "read-only")


class Provider(Struct, frozen=True):
    """A provider of the user's own, or changes to a preset of the same name."""

    base_url: Url | None = None
    wire: Literal["chat", "responses", "anthropic"] | None = None
    key_variable: Variable | None = None
    context_window: Count | None = None
    max_output_tokens: Count | None = None
    stall_timeout_s: Seconds | None = None


class Sandbox(Struct, frozen=True):
    mode: SandboxMode = "workspace-write"
    backend: Literal["auto", "bubblewrap", "landlock", "seatbelt", "approvals"] = "auto"
    writable: tuple[Name, ...] = ()
    hidden: tuple[Name, ...] = ()
    domains: tuple[Name, ...] = ()
    pass_env: tuple[Variable, ...] = ()


class Worktree(Struct, frozen=True):
    setup: Name | None = None


class Agent(Struct, frozen=True):
    """An external agent that can be delegated to."""

    command: tuple[Name, ...] = ()
    description: str = ""
    secrets: tuple[Variable, ...] = ()
    env: dict[str, str] = {}
    writable: tuple[Name, ...] = ()
    domains: tuple[Name, ...] = ()


class McpServer(Struct, frozen=True):
    """What the user grants the server of this name. `.mcp.json` says how to start it."""

    enabled: bool = True
    repeatable: tuple[Name, ...] = ()  # tools that may run again after a crash; "*" is all
    secrets: tuple[Variable, ...] = ()
    sandbox: bool = True
    writable: tuple[Name, ...] = ()
    domains: tuple[Name, ...] = ()
    start_timeout_s: Seconds = 30
    timeout_s: Seconds = 600


class Tools(Struct, frozen=True):
    """The user's own tools."""

    modules: tuple[Name, ...] = ()  # `package.module`, `module:function` or the path of a file
    disabled: tuple[Name, ...] = ()
    secrets: tuple[Variable, ...] = ()
    sandbox: bool = True
    python: Name | None = None
    start_timeout_s: Seconds = 30


class Host(Struct, frozen=True):
    idle_exit_s: Seconds = 600


class Team(Struct, frozen=True):
    max_depth: Annotated[int, Meta(ge=0)] = 3
    max_children: Annotated[int, Meta(ge=0)] = 8
    mailbox_limit: Count = 1000
    exchange_limit: Count = 50


class Config(Struct, frozen=True):
    model: Name | None = None
    reasoning_effort: Name | None = None
    context_window: Count | None = None
    shell: Name | None = None
    providers: dict[str, Provider] = {}
    sandbox: Sandbox = Sandbox()
    worktree: Worktree = Worktree()
    agents: dict[str, Agent] = {}
    mcp: dict[str, McpServer] = {}
    tools: Tools = Tools()
    host: Host = Host()
    team: Team = Team()

    @property
    def key_variables(self) -> frozenset[str]:
        """Variables that hold keys whatever they are called: for `split_environment`."""
        keys = (each.key_variable for each in self.providers.values() if each.key_variable)
        given: list[Agent | McpServer] = [*self.agents.values(), *self.mcp.values()]
        return frozenset(keys).union(self.tools.secrets, *(each.secrets for each in given))
