"""What a person can tell a session from any view.

Each action spells out its request, so no field that a browser adds can reach the host. None of
them changes a sandbox, a rule, a model or a workspace.
"""

from typing import TYPE_CHECKING

from outlast.client.connection import environment
from outlast.client.credentials import call_with_keys, with_stored_key
from outlast.errors import MissingKey, UsageError
from outlast.web.nodes import Node, h
from outlast.web.view import Dialog
from outlast.web.views.starting import NewSessionDialog
from outlast.web.widgets import route

if TYPE_CHECKING:
    from outlast.web.page import Page


class Steering:
    def __init__(self, page: Page) -> None:
        self._page, self._board = page, page.board

    async def do_send(self, session: str, text: str) -> None:
        await self._board.call(
            "mail.send", session=session, text=text, env=environment(), resume=True
        )
        self._page.tell("showEnd")

    async def do_decide(self, session: str, approval: str, allow: bool, note: str) -> None:
        await self._board.call("session.supply", session=session, env=environment())
        await self._board.call(
            "call.decide", session=session, approval=approval, allow=allow, note=note
        )

    async def do_resolve(self, session: str, call: str, choice: str, note: str) -> None:
        await self._board.call("session.supply", session=session, env=environment())
        await self._board.call("call.resolve", session=session, call=call, choice=choice, note=note)

    async def do_dismiss(self, session: str) -> None:
        seen = self._board.sessions[session]["seq"]
        await self._board.call("mail.dismiss", session=session, through=seen)

    async def do_supply_key(self, session: str) -> None:
        model, home = self._board.sessions[session]["model"], self._board.home
        info = await self._board.ask(
            lambda connection: connection.call(
                "session.supply", session=session, env=with_stored_key(home, model, environment())
            )
        )
        if variable := info["needs_key"]:
            raise MissingKey(
                f"This console has no {variable} for that model's address. Run "
                f"`outlast resume {info['name']}` in a shell that has it."
            )

    async def do_interrupt(self, session: str) -> None:
        await self._board.call("turn.interrupt", session=session)

    async def do_suspend(self, session: str) -> None:
        await self._board.call("turn.suspend", session=session)

    async def do_resume(self, session: str) -> None:
        await self._resume(session)

    async def do_allow_more(self, session: str, steps: str = "", dollars: str = "") -> None:
        try:
            more = {"max_steps": int(steps)} if steps else {"max_cost": float(dollars)}
        except ValueError:
            raise UsageError("Give a whole number of steps, or an amount such as 2.50.") from None
        await self._resume(session, **more)

    async def do_fork(self, session: str, step: int | None = None) -> None:
        info = await self._board.ask(
            lambda each: call_with_keys(each, "session.fork", session=session, step=step)
        )
        self._board.sessions.setdefault(info["id"], info)
        self._page.tell("go", route("session", info["id"]))

    async def do_archive(self, session: str) -> None:
        dialog = ArchiveDialog(self._page, session)
        info = self._board.sessions[session]
        if info["running"] or info["state"] in ("working", "waiting"):
            self._page.open_dialog(dialog)
        else:
            await dialog.do_confirm()

    def do_new_session(self, folder: str = "") -> None:
        self._page.open_dialog(NewSessionDialog(self._page, folder))

    async def do_start_host(self) -> None:
        await self._board.start_host()

    def do_refuse_long_text(self) -> None:
        raise UsageError("That text is too long for the page. Save it, and name the file instead.")

    async def _resume(self, session: str, **more: float) -> None:
        params = {"session": session, "keep_env": True, **more}
        await self._board.ask(lambda each: call_with_keys(each, "session.resume", **params))


class ArchiveDialog(Dialog):
    def __init__(self, page: Page, session: str) -> None:
        super().__init__(page)
        self._session = session

    @property
    def title(self) -> str:
        return f"Archive {self.board.name_of(self._session)}?"

    def render(self) -> Node:
        text = "This ends its turn, jobs and terminals. Its history and its changes are kept."
        return self.form("confirm", "Stop and archive", h("p", text), style="danger")

    async def do_confirm(self) -> None:
        await self.board.call("turn.archive", session=self._session)
        await self.board.call("turn.halted", session=self._session)
        self.page.open_dialog(None)
        self.page.toast(f"Archived {self.board.name_of(self._session)}. Nothing was deleted.")
