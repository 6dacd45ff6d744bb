"""A session's state, as a fold over its events. No I/O."""

from typing import Literal

from msgspec import Struct, field

from outlast.agent import context
from outlast.journal import events as e
from outlast.journal.events.mail import MailDismissed, Mailed
from outlast.journal.events.workspace import Changed
from outlast.messages import AssistantMessage, Message, ToolCall, ToolMessage, Usage
from outlast.team.mailbox import Mailbox

Step = Literal["calls", "close", "wind_up", "compact", "ask"]

RECENT_FILES = 8
RECENT_JOBS = 100


class PendingCall(Struct):
    request: ToolCall
    place: str  # the event that asked for it, and its index there
    intent: e.Intent | None = None
    attempt: int = 0
    cancelled: bool = False
    parked: e.Parked | None = None
    resolved: e.Resolved | None = None
    decisions: dict[str, e.Decided] = field(default_factory=dict)


class Job(Struct):
    started: e.Started
    read_bytes: int
    ended: e.Ended | None = None


class SessionState:
    def __init__(self, created: e.Created) -> None:
        self.created = created
        self.settings = created.settings
        self.has_model = created.role not in ("guest", "exec")
        self.seq, self.updated = created.seq, created.time
        self.env: dict[str, str] = {}
        self.withheld: tuple[str, ...] = ()
        self.prompt: e.Prompted | None = None
        self.context: list[Message] = []
        self.epoch = 0  # changes whenever the context does other than by growing
        self.inbox: dict[int, e.Queued] = {}
        self.mailbox = Mailbox()
        self.calls: dict[str, PendingCall] = {}
        self.approvals: dict[str, e.Asked] = {}
        self.running: dict[str, e.Started] = {}
        self.jobs: dict[str, Job] = {}  # those that run, and the latest to end
        self.jobs_started = 0
        self._ended_jobs: list[str] = []
        self.seen: dict[str, str] = {}
        self.changed_files: list[str] = []
        self.conflicts: list[str] = []
        self.hold: e.Held | None = None
        self.in_turn = False
        self.interrupting = False
        self.last_turn: e.TurnEnded | None = None
        self.task = self.request = ""  # the first and the latest thing asked of it
        self.last_call: ToolCall | None = None
        self.chain = 0
        self.steps = 0
        self.usage = Usage()
        self.cost_usd: float | None = None
        self.measured_tokens = 0  # the context as the provider last counted it
        self.measured_messages = 0
        self.learned_window_tokens: int | None = None
        self.compaction_asked: e.CompactionAsked | None = None
        self.contradiction = ""
        self._batch: dict[str, ToolMessage | None] = {}

    @property
    def mid_turn(self) -> bool:
        return self.in_turn or bool(self.calls)

    @property
    def parked(self) -> list[e.Parked]:
        return [call.parked for call in self.calls.values() if call.parked]

    @property
    def finishing(self) -> list[PendingCall]:
        """What a suspended session still has in flight. A wait changes nothing, and may be long."""
        calls = self.runnable_calls() if self.hold and self.hold.hold == "suspended" else []
        return [call for call in calls if call.intent and call.intent.kind != "wait"]

    @property
    def ended(self) -> bool:
        return self.hold is not None and self.hold.hold in ("stopped", "archived")

    def open_results(self, placeholder: str) -> list[ToolMessage]:
        """What would complete the context now, with `placeholder` for each call still open."""
        return [message or ToolMessage(call, placeholder) for call, message in self._batch.items()]

    def next_step(self) -> Step | None:
        if self.contradiction:
            return None
        if self.interrupting:
            return "calls" if self.calls else "close"
        if self.ended and self.running:
            return "wind_up"
        if self.calls:
            return "calls" if self.runnable_calls() else None
        if self.hold or not self.has_model:
            return None
        if self.compaction_asked:
            return "compact"
        return "ask" if self.in_turn or any(mail.wake for mail in self.inbox.values()) else None

    def runnable_calls(self) -> list[PendingCall]:
        """A held or parked session still collects what is in flight, and starts nothing."""
        calls = list(self.calls.values())
        if self.interrupting:
            return calls
        if self.hold or (self.has_model and self.parked):
            return [call for call in calls if call.intent and not call.parked]
        return [call for call in calls if not call.parked]

    def apply(self, event: e.Event) -> None:
        self.seq, self.updated = event.seq, event.time
        if isinstance(event, (e.Intent, e.Withdrawn, e.Result, e.Parked, e.Resolved, e.Cancelled)):
            if (call := self.calls.get(event.call)) is None:
                self.contradiction = f"Event {event.seq} is about a call that is not open."
            else:
                self._apply_to_call(call, event)
        elif not self._apply_to_context(event):
            self._apply_to_session(event)

    def _apply_to_call(self, call: PendingCall, event: e.Event) -> None:
        match event:
            case e.Intent():
                call.intent, call.attempt = event, event.attempt
                self.last_call = call.request
            case e.Withdrawn():
                call.intent = None
            case e.Result():
                self._close(event)
            case e.Cancelled():
                call.cancelled = True
            case e.Parked():
                call.parked = event
            case e.Resolved():
                call.parked, call.resolved = None, event
                if event.choice == "retry":
                    call.intent, call.attempt = None, call.attempt + 1

    def _close(self, result: e.Result) -> None:
        del self.calls[result.call]
        if result.detail and (path := result.detail.get("conflict")):
            self.conflicts = list(dict.fromkeys([path, *self.conflicts]))[:RECENT_FILES]
        if result.seen:
            self.seen.update(result.seen)
        if self.approvals:
            self.approvals = {k: v for k, v in self.approvals.items() if v.call != result.call}
        while len(self._ended_jobs) > RECENT_JOBS and not self.calls:  # a call may rest on one
            del self.jobs[self._ended_jobs.pop(0)]
        if result.call in self._batch:
            message = ToolMessage(result.call, result.text, result.failed, result.images)
            self._batch[result.call] = message
            if not self.calls:  # in the order asked, whatever order they finished in
                self.context += filter(None, self._batch.values())
                self._batch = {}

    def _apply_to_context(self, event: e.Event) -> bool:
        match event:
            case e.Replied():
                self._take_reply(event)
            case e.Queued():
                self.inbox[event.seq] = event
                self.mailbox.apply(event)
                if not self.task and event.sender != "runtime":
                    self.task = event.text
            case e.Delivered():
                self._deliver(event)
            case e.Prompted():
                self.prompt = event
                self.epoch += 1
            case e.Inherited():
                self._rewrite(list(event.messages))
                self.seen = dict(event.seen)
            case e.CompactionAsked():
                self.compaction_asked = event
            case e.Compacted():
                self.compaction_asked = None
                self._rewrite(context.compacted(self.context, event))
                self._spend(event.usage, event.cost_usd)
                self.learned_window_tokens = event.window_tokens or self.learned_window_tokens
            case e.ImagesDropped():
                self._rewrite([context.without_images(m, event.reason) for m in self.context])
            case _:
                return False
        return True

    def _take_reply(self, reply: e.Replied) -> None:
        if self.calls:
            self.contradiction = f"Event {reply.seq} is a reply while calls had no result."
        self.context.append(AssistantMessage(reply.blocks))
        for index, block in enumerate(reply.blocks):
            if isinstance(block, ToolCall):
                self.calls[block.id] = PendingCall(block, f"{reply.seq}.{index}")
        self._batch = dict.fromkeys(self.calls)
        self.steps = reply.step
        self._spend(reply.usage, reply.cost_usd)
        if reply.usage.input:
            self.measured_tokens = reply.usage.input + reply.usage.output
            self.measured_messages = len(self.context)

    def _deliver(self, receipt: e.Delivered) -> None:
        for seq in receipt.messages:
            if (mail := self.inbox.pop(seq, None)) is None:
                self.contradiction = f"Event {receipt.seq} delivers a message that is not queued."
                return
            if mail.sender == "user":
                self.request, self.chain, self.conflicts = mail.text, 0, []
            elif mail.sender == "peer":
                self.mailbox.unanswered[mail.from_session] = mail
                self.request = self.request or mail.text
            self.chain = max(self.chain, mail.chain)
            if self.has_model:
                self.context.append(context.as_message(mail))
        self.in_turn = self.has_model

    def _rewrite(self, messages: list[Message]) -> None:
        self.context = messages
        self.epoch += 1
        self.measured_tokens = self.measured_messages = 0

    def _spend(self, usage: Usage, cost_usd: float | None) -> None:
        self.usage = context.total_usage(self.usage, usage)
        if cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0) + cost_usd

    def _apply_to_session(self, event: e.Event) -> None:
        match event:
            case e.Called():
                self.calls[event.request.id] = PendingCall(event.request, str(event.seq))
            case e.Configured():
                if event.settings.endpoint != self.settings.endpoint:
                    self.epoch += 1
                    self.learned_window_tokens = None
                self.settings = event.settings
            case e.EnvironmentSet():
                self.env, self.withheld = event.env, event.withheld
            case e.Charged():
                self._spend(event.usage, event.cost_usd or None)
            case e.Interrupted():
                self.interrupting = True
            case e.TurnEnded():
                self.in_turn = self.interrupting = False
                self.last_turn, self.compaction_asked = event, None
            case e.Held():
                self.hold = event
                if self.ended:
                    self.approvals = {}
            case e.Resumed():
                self.hold = None
                self.in_turn |= event.retry
            case e.Asked():
                self.approvals[event.id] = event
            case e.Decided():
                asked = self.approvals.pop(event.id, None)
                if asked and asked.call in self.calls:
                    self.calls[asked.call].decisions[event.id] = event
            case Mailed() | MailDismissed():
                self.mailbox.apply(event)
            case Changed():
                self.conflicts = [path for path in self.conflicts if path not in event.paths]
                recent = dict.fromkeys([*event.paths, *self.changed_files])
                self.changed_files = list(recent)[:RECENT_FILES]
            case e.Started():
                self.running[event.id] = event
                if event.kind == "job":
                    self.jobs[event.id] = Job(event, event.detail["offset"])
                    self.jobs_started += 1
            case e.JobRead():
                self.jobs[event.id].read_bytes = event.offset
            case e.Ended():
                if self.running.pop(event.id, None) and event.id in self.jobs:
                    self.jobs[event.id].ended = event
                    self._ended_jobs.append(event.id)
