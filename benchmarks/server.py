"""An instant model that times its clients. It parses no JSON, so that it is never the slow part."""

import asyncio
import itertools
import re
import threading
import time

from outlast.testing import encode_stream, raw_call

PATIENCE_S = 180
_CALL = re.compile(rb"call_bench_(\d+)_(\d+)")
_TASK = re.compile(rb"Do benchmark (\d+)")
_LENGTH = re.compile(rb"(?i)content-length: *(\d+)")
_numbers = itertools.count(1)


def response(wire, scripted):
    body = b"".join(encode_stream(wire, scripted))
    head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: %d\r\n\r\n"
    return (head % len(body)).encode() + body


class Conversation:
    """A script whose steps are (tool, arguments as JSON, bytes that the result must hold)."""

    def __init__(self, wire, steps, hold_at=None):
        self.number = next(_numbers)
        self.task = f"Do benchmark {self.number}."
        self.expected = [expected for *_, expected in steps]
        calls = [
            raw_call(tool, arguments, id=f"call_bench_{self.number}_{step}")
            for step, (tool, arguments, _) in enumerate(steps)
        ]
        self.replies = [response(wire, each) for each in [*calls, "Finished."]]
        self.hold_at = hold_at  # the step whose reply waits for `Server.release`
        self.held = None
        self.arrivals = []  # (step, when the whole request was there, its size)
        self.replied = {}
        self.wrong = []  # steps whose result lacked what the tool should have given

    def overheads_ms(self):
        """From the end of each reply to the arrival of the next request."""
        assert not self.wrong, f"no real result at steps {self.wrong[:5]}"
        assert [step for step, *_ in self.arrivals] == list(range(len(self.replies)))
        return [(at - self.replied[step - 1]) * 1000 for step, at, _ in self.arrivals[1:]]


class Server:
    def __init__(self):
        self._conversations = {}
        self._progress = threading.Condition()
        self._awaited = None
        self._loop = asyncio.new_event_loop()
        listening = self._loop.create_server(lambda: _Peer(self), "127.0.0.1", 0, backlog=512)
        port = self._loop.run_until_complete(listening).sockets[0].getsockname()[1]
        self.url = f"http://127.0.0.1:{port}/v1"
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def script(self, wire, steps, hold_at=None):
        conversation = Conversation(wire, steps, hold_at)
        self._conversations[conversation.number] = conversation
        return conversation

    def wait(self, conversation, requests):
        """When the request of this count arrived."""
        with self._progress:
            self._awaited = (conversation, requests)
            if not self._progress.wait_for(
                lambda: len(conversation.arrivals) >= requests, PATIENCE_S
            ):
                raise TimeoutError(f"{len(conversation.arrivals)} of {requests} requests came")
        return conversation.arrivals[requests - 1][1]

    def release(self, *conversations):
        def answer_held():
            for conversation in conversations:
                step, conversation.hold_at = conversation.hold_at, None
                self._reply(conversation, step, conversation.held)

        self._loop.call_soon_threadsafe(answer_held)

    def answer(self, body, arrived, transport):
        if last_call := _CALL.match(body, max(body.rfind(b"call_bench_"), 0)):
            conversation, step = self._conversations[int(last_call[1])], int(last_call[2]) + 1
            if body.rfind(conversation.expected[step - 1]) < 0:
                conversation.wrong.append(step - 1)
        else:
            conversation, step = self._conversations[int(_TASK.search(body)[1])], 0
        if step == conversation.hold_at:
            conversation.held = transport
        else:
            self._reply(conversation, step, transport)
        with self._progress:
            conversation.arrivals.append((step, arrived, len(body)))
            if self._awaited == (conversation, len(conversation.arrivals)):
                self._progress.notify_all()

    def _reply(self, conversation, step, transport):
        # Taken first: once the bytes are out, the client may run before this thread does again.
        conversation.replied[step] = time.perf_counter()
        transport.write(conversation.replies[step])


class _Peer(asyncio.Protocol):
    def __init__(self, server):
        self.server, self.parts, self.missing = server, [], None

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        if self.missing is None:
            head, ended, data = b"".join([*self.parts, data]).partition(b"\r\n\r\n")
            self.parts = [] if ended else [head]
            if not ended:
                return
            if not head.startswith(b"POST"):
                self.transport.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
                return
            self.missing = int(_LENGTH.search(head)[1])
        self.parts.append(data)
        self.missing -= len(data)
        if self.missing == 0:
            arrived = time.perf_counter()
            body, self.parts, self.missing = b"".join(self.parts), [], None
            self.server.answer(body, arrived, self.transport)
