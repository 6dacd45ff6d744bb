"""The commands about the session as a whole, and about moving between sessions."""

import re
import time
from typing import TYPE_CHECKING

from outlast.chat import attachments, calls, clipboard, rows
from outlast.chat.draft import as_message
from outlast.chat.neighbours import works_in
from outlast.display import age, counted, inert, one_line
from outlast.errors import UsageError

if TYPE_CHECKING:
    from outlast.chat.app import Chat


async def new(chat: Chat, name: str) -> None:
    await chat.switch(None)
    chat.conversation.choices["name"] = name or None
    chat.screen.say("A new session begins with your next message.", "bold")


async def fork(chat: Chat, name: str) -> None:
    source = chat.conversation
    info = await source.call_with_keys("session.fork", session=source.id, name=name or None)
    await chat.switch(info)


async def rewind(chat: Chat, number: str) -> None:
    """In a copy, since a history is never rewritten."""
    source = chat.conversation
    if number not in requests(chat, ""):
        raise UsageError(f"There is no message {number}. /rewind alone offers them.")
    step, text = source.requests.begun[int(number) - 1]
    name, info = chat.info["name"], None
    if step:
        info = await source.call_with_keys("session.fork", session=source.id, step=step)
    else:
        source.choices |= {"model": chat.info["model"], "sandbox": chat.info["sandbox"]}
    await chat.switch(info)
    chat.screen.say(
        f"This is the conversation from before that message. {name} keeps the rest. "
        f"Files stay as they are: /sessions {name}, then /undo, takes its changes back."
    )
    typed, attached = attachments.separate(text)
    was_skill = any(each.startswith(attachments.INSTRUCTIONS) for each in attached)
    chat.draft.give_back(typed if was_skill else as_message(typed))


def requests(chat: Chat, _: str) -> dict[str, str]:
    numbered = list(enumerate(chat.conversation.requests.begun, 1))[::-1]
    return {str(n): one_line(attachments.separate(text)[0], 200) for n, (_, text) in numbered}


async def copy(chat: Chat, _: str) -> None:
    if not (text := chat.conversation.timeline.last_text):
        raise UsageError("There is no reply to copy yet.")
    chat.screen.app.output.write_raw(clipboard.copying(inert(text)))
    chat.screen.say("Your terminal was asked to copy the last reply, as Markdown.")


async def switch(chat: Chat, reference: str) -> None:
    await chat.switch(await chat.connection.call("sessions.info", session=reference))


def names(chat: Chat, _: str) -> dict[str, str]:
    """A name that recurs in another folder is offered by its id."""
    folder, found = chat.conversation.folder, dict[str, str]()
    listed = chat.neighbours.listed(folder)
    taken = {chat.info.get("name")}
    for info in listed:
        if info["id"] != chat.info.get("id"):
            place = "" if works_in(info, folder) else f"  in {info['workspace']}"
            note = f"{info['state']:<9}{age(time.time() - info['updated']):>4}  {info['task']}"
            found[info["id"] if info["name"] in taken else info["name"]] = note + place
            taken.add(info["name"])
    return found


async def compact(chat: Chat, focus: str) -> None:
    await chat.conversation.call("turn.compact", focus=focus)


async def go_on(chat: Chat, allowance: str) -> None:
    more: dict[str, float] = {}
    if re.fullmatch(r"\$[0-9]{1,9}(\.[0-9]+)?", allowance):
        more["max_cost"] = float(allowance[1:])
    elif re.fullmatch("[0-9]{1,9}", allowance):
        more["max_steps"] = int(allowance)
    elif allowance:
        raise UsageError("Give steps or dollars, as in /continue 50 or /continue $2.50.")
    conversation = chat.conversation
    info = await conversation.call_with_keys("session.resume", session=conversation.id, **more)
    if info["state"] == "idle":
        chat.screen.say("There is nothing to go on with. Send a message.")


async def jobs(chat: Chat, argument: str) -> None:
    conversation, screen = chat.conversation, chat.screen
    running = {each["id"]: each for each in chat.info.get("running", ())}
    match argument.split():
        case []:
            now = time.time()
            lines = [
                f"{name}  {each['kind']}  {age(now - each['time'])}  {one_line(each['label'])}"
                for name, each in running.items()
            ]
            screen.say("\n".join(lines) or "Nothing is running.", "" if lines else "dim")
        case ["end" | "kill", name]:
            if name not in running:
                raise UsageError(f"Nothing called {name} is running. /jobs lists what is.")
            chat.spawn(conversation.call("job.end", id=name))
        case [name]:
            lines = calls.screen_lines(
                await conversation.call("job.read", id=name) or "(no output)"
            )
            output = calls.output(lines, "", screen.width, whole=True)
            screen.print([[], rows.line(("bold", f"Job {name}")), *output])
        case _:
            raise UsageError("Write it as: /jobs, /jobs ID or /jobs end ID")


async def cost(chat: Chat, _: str) -> None:
    info = await chat.conversation.call("sessions.info")
    usage, window, spent = info["usage"], info["context_window"], info["cost_usd"]
    facts = {
        "Session": f"{info['name']} ({info['id']}), {counted(info['steps'], 'step')}",
        "Folder": info["workspace"],
        "Model": info["model"] or "none",
        "Sandbox": f"{info['sandbox']} ({info['backend']})",
        "Context": f"{info['context_tokens']:,}{f' of {window:,}' if window else ''} tokens",
        "Tokens": f"{usage.get('input', 0):,} in ({usage.get('cache_read', 0):,} cached), "
        f"{usage.get('output', 0):,} out",
        "Cost": "no price is known for this model" if spent is None else f"${spent:.4f}",
    }
    chat.screen.print([[]])
    for name, text in facts.items():
        chat.screen.print(rows.wrapped(text, "", chat.screen.width, f"{name:<9}", "dim"))


async def detach(chat: Chat, _: str) -> None:
    chat.leave()


async def quit_(chat: Chat, _: str) -> None:
    conversation = chat.conversation
    if chat.shell.since:
        await chat.shell.interrupt()
    if conversation.is_followed and not conversation.reconnecting:
        await conversation.halt()
    chat.leave()
