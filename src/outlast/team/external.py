"""Other agents' command lines as delegates. Each runs as a job, with its own secrets only."""

import dataclasses
import shutil
from typing import TYPE_CHECKING

from outlast.config.schema import Agent
from outlast.errors import ToolError
from outlast.process.records import Launch
from outlast.tools import commands

if TYPE_CHECKING:
    from outlast.tools.base import Call

# Each reads its task on stdin. Their own prompts and sandboxes are off, since they run inside ours,
# and they keep their state in the session's temporary folder, away from the user's own settings.
PRESETS = {
    "claude": Agent(
        ("claude", "--print", "--permission-mode", "acceptEdits", "--allowedTools", "Bash"),
        secrets=("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"),
        env={"CLAUDE_CONFIG_DIR": "$TMPDIR", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
        domains=("api.anthropic.com",),
    ),
    "codex": Agent(
        (
            *("codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access"),
            # Its plugin catalogue, analytics and feature gates would each ask for a domain.
            *("--config", "features.plugins=false", "--config", "analytics.enabled=false"),
            *("--config", "features.statsig_gates=false"),
            # Its copy of the environment, and its transcript, could put its key on the disk.
            *("--config", "features.shell_snapshot=false", "--ephemeral", "-"),
        ),
        secrets=("CODEX_API_KEY",),
        env={"CODEX_HOME": "$TMPDIR"},
        domains=("api.openai.com",),
    ),
    "pi": Agent(
        ("pi", "--print", "--no-session"),
        env={"PI_CODING_AGENT_DIR": "$TMPDIR", "PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
    ),
}


async def launch_for(call: Call, name: str, task: str, timeout_s: float) -> Launch:
    session = call.session
    if (own := session.config.agents.get(name)) is None:
        known = ", ".join(session.config.agents) or "none"
        raise ToolError(f"The user has configured no agent {name!r} ({known}). Leave `agent` out.")
    preset = PRESETS.get(name, Agent())
    if not (argv := own.command or preset.command):
        raise ToolError(f"agents.{name}.command is not set. Tell the user.")
    if (program := shutil.which(argv[0], path=session.env.get("PATH"))) is None:
        raise ToolError(f"{argv[0]} is not on this session's PATH. Tell the user.")
    launch = await session.runtime.sandboxes.confine(
        session,
        commands.launch_for(call, [program, *argv[1:]], timeout_s),
        command=" ".join(argv),
        call=call,
        # Where each command needs approval, so does an agent that could run any.
        trusted=session.settings.backend != "approvals",
        writable=own.writable,
        domains=preset.domains + own.domains,
    )
    env = preset.env | own.env
    if temporary := launch.entry and launch.env.get("TMPDIR"):
        env = {variable: value.replace("$TMPDIR", temporary) for variable, value in env.items()}
    else:  # unconfined, it can use the user's own settings and log-in
        env = {variable: value for variable, value in env.items() if "$TMPDIR" not in value}
    granted = own.secrets or preset.secrets
    env |= {
        variable: session.secrets[variable] for variable in granted if variable in session.secrets
    }
    return dataclasses.replace(
        launch, env={**launch.env, **env}, stdin=task.encode(), split_stderr=True
    )
