"""The chat: puts the draft, the session and the screen together."""

import asyncio
import importlib
import signal
import time
from collections.abc import Coroutine
from typing import Any

from outlast import __version__
from outlast.chat import approvals, attachments, commands, keys, rows, status
from outlast.chat.conversation import Conversation
from outlast.chat.draft import Draft
from outlast.chat.history import FolderHistory
from outlast.chat.menu import Menu
from outlast.chat.neighbours import Neighbours
from outlast.chat.questions import Option, Question, Questions
from outlast.chat.rows import Row
from outlast.chat.screen import Screen
from outlast.chat.shell import Shell
from outlast.client.threads import AsyncConnection
from outlast.config import load_config
from outlast.display import one_line
from outlast.errors import HostWasStopped, OutlastError
from outlast.home import Home

Json = dict[str, Any]


class Chat:
    def __init__(self, home: Home, env: dict[str, str], choices: Json) -> None:
        self.home, self.env = home, env
        self.connection = AsyncConnection(home)
        self.neighbours = Neighbours()
        self.draft = Draft(FolderHistory(home, choices["workspace"], env))
        self.screen = Screen(self.draft.buffer, keys.bindings(self), self._above, self._below)
        self.questions = Questions(self.screen.print)
        self.menu = Menu(self)
        self.shell = Shell(self)
        self.conversation = self._conversation(choices)
        self.defaults: Json = {}  # what a session would be, for the status line until there is one
        self.skills: dict[str, Json] = {}  # by the name that calls each
        self.hint = ""  # until the next key
        self._outbox: list[str] = []
        self._in_order = asyncio.Lock()
        self._watching: asyncio.Task[None] | None = None
        self._leaving = self._stopped = False
        keys.listen(self)

    @property
    def info(self) -> Json:
        chosen = {name: value for name, value in self.conversation.choices.items() if value}
        return self.conversation.info or self.defaults | chosen

    @property
    def is_busy(self) -> bool:
        return bool(self.conversation.busy_since or self._outbox or self.shell.since)

    async def run(self, session: Json | None, first_message: str) -> None:
        config = load_config(self.home, self.conversation.folder)
        model = self.env.get("OUTLAST_MODEL") or config.model
        self.defaults = {"model": model, "sandbox": config.sandbox.mode}
        try:
            await self.screen.app.run_async(lambda: self._begin(session, first_message))
        finally:
            self.draft.remember()
            self.connection.close()

    def spawn(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[None]:
        """What goes wrong in it is shown, and the chat goes on."""

        async def guarded() -> None:
            try:
                await work
            except HostWasStopped as error:
                self.connection.close()
                if not self._stopped:
                    self.screen.say(f"{error} Your next message starts it again.", "yellow")
                self._stopped = True
            except OutlastError as error:
                self.screen.say(str(error), "red")
            self.screen.refresh()

        task = self.screen.app.create_background_task(guarded())
        task.add_done_callback(lambda _: work.close())  # in case it was cancelled unstarted
        return task

    def submit(self, typed: str) -> None:
        if typed.startswith("!"):
            self.spawn(self.shell.run(self.draft.unfolded(typed[1:]).strip()))
        elif typed.strip():
            self._outbox.append(typed)
            self.spawn(self._carry_out(typed))

    async def send(self, typed: str, instructions: str = "") -> None:
        files = await asyncio.to_thread(attachments.gather, typed, self.conversation.folder)
        outputs = list(self.shell.outputs)
        attached = attachments.Attached(
            instructions + files.text + "".join(outputs), files.images + self.draft.images_in(typed)
        )
        await self.conversation.send(self.draft.unfolded(typed).strip(), attached)
        del self.shell.outputs[: len(outputs)]
        for child in self.neighbours.descendants(self.conversation.id):
            if child["unread"]:  # it was shown, and the user has been here since
                await self.connection.call(
                    "mail.dismiss", session=child["id"], through=child["seq"]
                )

    async def find_skills(self) -> None:
        folder = self.conversation.folder
        self.skills = await self.connection.call("extensions.skills", folder=folder, env=self.env)

    async def switch(self, session: Json | None) -> None:
        """To another session, or to a new one. This one carries on."""
        old = self.conversation
        old.close()
        self.shell.outputs.clear()
        self.conversation = self._conversation(old.choices | {"name": None})
        if old.info and old.info["state"] in ("working", "waiting"):
            self.screen.say(f"{old.info['name']} carries on in the background.")
        if session:
            await self.conversation.join(session)
            for info in self.neighbours.by_id.values():
                self._on_neighbour(info)
        self.update_questions()
        await self.find_skills()

    def answer(self, question: Question, option: Option) -> None:
        async def act() -> None:
            try:
                await option.act()
            except OutlastError:
                self.questions.reopen(question)
                self.update_questions()
                raise
            if question.asker:  # the session's own answers come back as events
                subject = one_line(question.subject)
                self.screen.say(f"{question.heading} {subject}: {option.word}", "yellow")

        self.questions.close(question)
        self.spawn(act())

    async def interrupt(self) -> None:
        if self.shell.since:
            await self.shell.interrupt()
            return
        if self.conversation.busy_since:
            await self.conversation.call("turn.interrupt")
            return
        async with self._in_order:  # a message on its way is about to start a turn
            if self.conversation.info:
                await self.conversation.call("turn.interrupt")

    def leave(self) -> None:
        """Once what was typed has been sent; or at once, if asked again."""

        async def when_sent() -> None:
            async with self._in_order:
                self._exit()

        if self._leaving:
            self._exit()
        else:
            self._leaving = True
            self.hint = "Leaving once that is sent. Ctrl-D leaves now." if self._outbox else ""
            self.spawn(when_sent())

    def update_questions(self) -> None:
        own = self.conversation.info
        infos = [own, *self.neighbours.descendants(own["id"])] if own else []
        infos += filter(None, [self.neighbours.by_id.get(self.shell.session or "")])

        def asker_of(session: str) -> str:
            name = self.neighbours.by_id.get(session, {}).get("name", "A delegate")
            return "" if session in (own and own["id"], self.shell.session) else str(name)

        before = self.questions.current
        self.questions.follow(
            [q for info in infos for q in approvals.questions_of(self.connection, info, asker_of)]
        )
        if self.questions.current and not before:
            self.screen.app.output.bell()
        self.screen.refresh()

    def _begin(self, session: Json | None, first_message: str) -> None:
        async def prepare() -> None:
            async with self._in_order:
                if session:
                    await self.conversation.join(session)
                elif first_message.startswith("/"):
                    await self.neighbours.load(self.connection)
            self._watch()
            await self.connection.call("host.start")
            await self.find_skills()
            await asyncio.to_thread(importlib.import_module, "outlast.chat.reply")

        loop = asyncio.get_running_loop()  # a plain exit would leave the terminal in raw mode
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(self._exit))
        if hangup := getattr(signal, "SIGHUP", None):
            signal.signal(hangup, self._hang_up)
        where = "" if session else f"  {self.conversation.folder}"
        self.screen.print([rows.line(("bold", "Outlast"), ("dim", f" {__version__}{where}"))])
        if not session:
            self.screen.say(
                "@ attaches a file, / lists commands, ! runs one. Ctrl-J is a new line."
            )
        self.spawn(prepare())
        self.submit(first_message)

    def _hang_up(self, number: int, _: object) -> None:
        """The window has closed, so there is nothing to draw on."""
        self.draft.remember()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    def _conversation(self, choices: Json) -> Conversation:
        return Conversation(
            self.connection, self.env, choices, self.screen, self.spawn, self.update_questions
        )

    async def _carry_out(self, typed: str) -> None:
        async with self._in_order:
            self._watch()
            try:
                await commands.carry_out(self, typed)
            except OutlastError:
                if commands.is_message(self, typed):
                    self.draft.give_back(typed)
                raise
            finally:
                self._outbox.remove(typed)

    def _watch(self) -> None:
        if self._watching is None or self._watching.done():
            self._stopped = False
            self._watching = self.spawn(self.neighbours.follow(self.connection, self._on_neighbour))

    def _on_neighbour(self, info: Json) -> None:
        own = self.conversation.info
        if own and self.neighbours.descends(info, own["id"]):
            for text in self.neighbours.new_mail(info):
                self.conversation.timeline.show_mail(f"Mail to you from {info['name']}", text)
        elif info["id"] != self.shell.session:
            return
        self.update_questions()

    def _exit(self) -> None:
        if self.screen.app.is_done:
            return
        self.conversation.timeline.end_reply()
        if info := self.conversation.info:
            name = info["name"]
            if self.conversation.busy_since or info["running"]:
                self.screen.say(f"{name} carries on. To come back: outlast attach {name}")
            else:
                self.screen.say(f"To go on: outlast -r {name}")
        self.screen.app.exit()

    def _above(self, width: int, room: int) -> list[Row]:
        conversation = self.conversation
        found = [*conversation.timeline.live_rows(width), *self.shell.live_rows(width)]
        if (since := self.shell.since or conversation.busy_since) and not self.questions.current:
            doing = "Running" if self.shell.since else status.doing(self.info)
            doing = "The host is gone; reconnecting" if conversation.reconnecting else doing
            found += [[], *status.activity(doing, time.monotonic() - since, width)]
            self.screen.refresh_in(status.SPIN_S)
        elif self.info.get("state") not in (None, "idle") and not self.questions.current:
            found += [[], *rows.wrapped(status.standing(self.info), "yellow", width)]
        if conversation.info:
            family = self.neighbours.descendants(conversation.id)
            found += status.helpers(family, width)
        waiting = conversation.timeline.queued_rows(width) + [
            rows.line(("dim", f"  {one_line(text, width)}"), width=width) for text in self._outbox
        ]
        found += [[], *waiting] if waiting else []
        question = self.questions.rows(width, room - 2, self.draft.buffer.text)
        return [*found, *question, [], rows.line(("dim", "─" * width))]

    def _below(self, width: int, room: int) -> list[Row]:
        hint = [rows.line(("yellow", f"  {self.hint}"), width=width)] if self.hint else []
        last = self.menu.rows(width, room) or hint or [status.status_line(self.info, width)]
        return [rows.line(("dim", "─" * width)), *last]
