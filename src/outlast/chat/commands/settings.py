"""`/model`, `/effort`, `/sandbox` and `/plan`."""

import asyncio
from typing import TYPE_CHECKING

from outlast.client.credentials import with_stored_key
from outlast.config import editing, load_config
from outlast.errors import MissingKey, UsageError
from outlast.models.providers import PRESETS, resolve_endpoint

if TYPE_CHECKING:
    from outlast.chat.app import Chat

_MODES = {
    "workspace-write": "commands write only in the workspace",
    "read-only": "nothing can be changed",
    "off": "commands run with all your rights",
}


async def model(chat: Chat, name: str) -> None:
    chosen = await asyncio.to_thread(_usable, chat, name)
    await _configure(chat, model=chosen)
    chat.screen.say(f"The model is now {chosen}. For good: outlast config set model {chosen}")


def models(chat: Chat, typed: str) -> dict[str, str]:
    """The present one, those that sessions have used, then the presets': with a key first."""
    used = [info["model"] for info in chat.neighbours.listed(chat.conversation.folder)]
    found = dict.fromkeys(filter(None, [chat.info["model"], chat.defaults["model"], *used]), "")
    for preset in sorted(PRESETS.values(), key=lambda each: each.key_variable not in chat.env):
        found |= {f"{preset.name}:{name}": preset.title for name in preset.models}
    if typed.partition(":")[2]:
        found.setdefault(typed, "")
    return found | {chat.info["model"]: "in use"} if chat.info["model"] else found


async def effort(chat: Chat, level: str) -> None:
    value = None if level == "default" else level
    editing.change(chat.home.config, ("reasoning_effort",), value, project=False)
    await _configure(chat, model=chat.info["model"])  # naming it again takes up the setting
    chat.screen.say(f"The reasoning effort is now {level}, here and for new sessions.")


def efforts(chat: Chat, typed: str) -> dict[str, str]:
    """Models differ in their levels, so another can be typed."""
    present = load_config(chat.home, None).reasoning_effort or "default"
    levels = dict.fromkeys((present, "low", "medium", "high", "none", "default"), "")
    return levels | {present: "in use"}


async def sandbox(chat: Chat, mode: str) -> None:
    if mode not in _MODES:
        raise UsageError(f"The sandbox's modes are {', '.join(_MODES)}.")
    await _configure(chat, sandbox=mode)
    chat.screen.say(f"The sandbox is now {mode}: {_MODES[mode]}.")


def modes(chat: Chat, _: str) -> dict[str, str]:
    return {chat.info["sandbox"]: ""} | _MODES  # so that a hasty Enter changes nothing


async def plan(chat: Chat, task: str) -> None:
    if chat.info["sandbox"] != "read-only":
        await _configure(chat, sandbox="read-only")
        chat.screen.say("Plan mode: nothing can be changed until you leave it with /plan.")
    elif not task:
        earlier = chat.conversation.info and await chat.conversation.call("sessions.writing_mode")
        mode = str(earlier or "workspace-write")
        await _configure(chat, sandbox=mode)
        chat.screen.say(f"Plan mode is off. The sandbox is {mode}.")
    if task:
        await chat.send(task)


async def _configure(chat: Chat, **chosen: str) -> None:
    """For this session, and for those that `/new` begins."""
    conversation = chat.conversation
    if conversation.info:
        info = await conversation.call_with_keys(
            "session.configure", session=conversation.id, **chosen
        )
        conversation.info |= {name: info[name] for name in chosen}
    conversation.choices |= chosen


def _usable(chat: Chat, name: str) -> str:
    config = load_config(chat.home, chat.conversation.folder)
    try:
        return resolve_endpoint(name, chat.env, config).model
    except MissingKey:
        return resolve_endpoint(name, with_stored_key(chat.home, name, chat.env), config).model
