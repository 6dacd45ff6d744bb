"""From the bytes of a response to a whole reply, or to an error. No I/O."""

from typing import Any

from msgspec.structs import replace

from outlast.messages import Block, Reasoning, Reply, Text, ToolCall
from outlast.models import wire
from outlast.models.conversation import Conversation
from outlast.models.errors import Interrupted, ModelError, Reported

LINE_LIMIT_BYTES = 16 * 2**20
REPLY_LIMIT_BYTES = 128 * 2**20  # the longest real replies, an event to a token, take about 40 MB
CALL_LIMIT = 1024

_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class ReplyReader:
    """Reads server-sent events, or one JSON document from a server that ignored `stream`."""

    def __init__(self, conversation: Conversation, on_delta: wire.OnDelta) -> None:
        self.events = 0  # comments and pings do not count
        self.shown = False
        self._conversation = conversation
        self._on_delta = on_delta
        self._decoder = conversation.decoder(self._show)
        self._size_bytes = 0
        self._document: bool | None = None
        self._rest = bytearray()
        self._data: list[bytes] = []
        self._after_return = False
        self._deltas: list[tuple[Any, str]] = []

    @property
    def ended(self) -> bool:
        return self._decoder.ended

    def feed(self, chunk: bytes) -> None:
        self._size_bytes += len(chunk)
        if self._size_bytes > REPLY_LIMIT_BYTES:
            raise ModelError(_too_large("reply", REPLY_LIMIT_BYTES))
        try:
            self._split(chunk)
        except _MALFORMED as error:
            raise _malformed(error) from None
        finally:
            self._flush()
        if len(self._rest) > LINE_LIMIT_BYTES:
            raise ModelError(_too_large("line", LINE_LIMIT_BYTES))

    def finish(self) -> Reply:
        """Call once the response has ended cleanly, or `ended` is true."""
        decoder = self._decoder
        try:
            if self._document:
                self._take(document := wire.load(bytes(self._rest)))
                if decoder.stop is None:
                    raise Reported(document)
            elif not decoder.ended:
                self._line(bytes(self._rest))
                self._line(b"")
            if decoder.stop is None:
                raise Interrupted("the stream ended before the reply did")
            blocks = [self._cleaned(block) for block in decoder.blocks()]
        except _MALFORMED as error:
            raise _malformed(error) from None
        finally:
            self._flush()
        # A reply that was cut short or refused may hold half a call, or half of a plan.
        whole = decoder.stop == "done"
        kept = tuple(b for b in blocks if b != Text("") and (whole or not isinstance(b, ToolCall)))
        calls = sum(isinstance(block, ToolCall) for block in kept)
        if calls > CALL_LIMIT:
            raise ModelError(
                f"The model made {calls} calls in one reply; the limit is {CALL_LIMIT}."
            )
        return Reply(kept, decoder.usage, "calls" if calls else decoder.stop)

    def _split(self, chunk: bytes) -> None:
        if self._document is None:
            start = (bytes(self._rest) + chunk).removeprefix(b"\xef\xbb\xbf").lstrip()
            if b"\xef\xbb".startswith(start):  # nothing yet, or part of a byte order mark
                self._rest[:] = start
                return
            self._document, chunk = start[:1] in b"{[", start
            self._rest.clear()
        if self._document:
            self._rest += chunk
            return
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        unfinished = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if lines and self._rest:
            lines[0] = bytes(self._rest) + lines[0]
            self._rest.clear()
        self._rest += unfinished
        for line in lines:
            if self._decoder.ended:
                return
            self._line(line)

    def _line(self, line: bytes) -> None:
        if line.startswith(b"data:"):
            data = line[5:].strip()
            if self._data:
                self._data.append(data)
            elif data == b"[DONE]":
                self._decoder.feed_done()
            elif data.startswith((b"{", b"[")):
                # Not every server puts a blank line between events, so try each line at once.
                try:
                    event = wire.load(data)
                except ValueError:
                    self._data.append(data)
                else:
                    self._take(event)
        elif not line and self._data:
            data, self._data = b"\n".join(self._data), []
            self._take(wire.load(data))
        elif line.startswith((b"error:", b"{")):  # an error that broke out of the event format
            text = line.removeprefix(b"error:").decode("utf-8", "replace")
            raise Reported(wire.as_object(text) or text)

    def _take(self, event: Any) -> None:
        for each in event if isinstance(event, list) else (event,):  # Gemini wraps errors in a list
            self.events += each.get("type") not in ("ping", "keepalive")
            self._decoder.feed(each)

    def _show(self, kind: Any, text: str) -> None:
        self._deltas.append((kind, text))

    def _flush(self) -> None:
        """One call for each run of deltas that arrived together."""
        deltas, self._deltas, run = self._deltas, [], []
        for position, (kind, text) in enumerate(deltas, 1):
            run.append(text)
            if position == len(deltas) or deltas[position][0] != kind:
                self.shown = True
                self._on_delta(kind, "".join(run))
                run = []

    def _cleaned(self, block: Block) -> Block:
        """Whatever the server sent, the block can be stored and sent again."""
        if isinstance(block, Text):
            return Text(wire.well_formed(block.text))
        payload = block.payload and wire.load(wire.dump(block.payload))
        if isinstance(block, Reasoning):
            return replace(block, text=wire.well_formed(block.text), payload=payload)
        call_id = self._conversation.claim_id(block.id)
        arguments = wire.well_formed(block.arguments) if block.arguments.strip() else "{}"
        return ToolCall(call_id, wire.well_formed(block.name), arguments, block.origin, payload)


def _malformed(error: Exception) -> Interrupted:
    return Interrupted(f"the server sent a malformed event ({type(error).__name__})")


def _too_large(what: str, limit_bytes: int) -> str:
    return (
        f"The server sent a {what} of more than {limit_bytes // 2**20} MB. "
        "Check the base URL, or set the provider's max_output_tokens."
    )
