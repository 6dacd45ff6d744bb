"""Faults on the way to a reply."""

import asyncio
import email.utils
import json
import socket
import time

import pytest

from outlast.messages import Image, Text, UserMessage
from outlast.models.errors import (
    ContextOverflow,
    ImageRejected,
    KeyRejected,
    ModelError,
    QuotaExhausted,
    Unreachable,
)
from outlast.testing import (
    ScriptedModel,
    attempts,
    call,
    drop,
    early_close,
    encode_stream,
    http,
    http_error,
    image_rejected,
    overloaded,
    quota_exhausted,
    rate_limited,
    raw,
    reply,
    stall,
    stream_error,
)


@pytest.mark.parametrize("fault", [stream_error, drop, early_close])
def test_a_broken_stream_is_asked_for_again_without_doubled_text(talk_to, wire, fault):
    talk = talk_to([attempts(fault("Hel", call("shell", command="rm x")), "Hello")], wire)
    assert talk.ask().blocks == (Text("Hello"),)
    assert talk.shown == "Hello"
    assert len(talk.retries) == 1
    assert talk.model.requests[0].body == talk.model.requests[1].body


def test_silence_times_out_and_is_retried(talk_to, wire):
    talk = talk_to([attempts(stall("Hel"), "Hello")], wire, stall_timeout_s=0.2)
    assert talk.ask().blocks == (Text("Hello"),)
    assert talk.shown == "Hello"
    assert "silent for 0.2 s" in talk.retries[0][0]


def test_a_slow_stream_is_not_a_stall(talk_to):
    talk = talk_to([reply("x" * 30, pace_s=0.03, chunk_chars=1)], stall_timeout_s=0.7)
    assert talk.ask().blocks == (Text("x" * 30),)
    assert talk.retries == []


def test_keep_alives_alone_do_not_hold_a_stream_for_ever(talk_to):
    pings = raw(*[": waiting\n\n"] * 10_000, pace_s=0.01)
    talk = talk_to([attempts(pings, "done")], stall_timeout_s=0.1)
    assert talk.ask().blocks == (Text("done"),)


def test_a_stream_held_open_after_its_final_event_is_a_reply(talk_to, wire):
    whole = b"".join(encode_stream(wire, "done"))
    talk = talk_to([raw(whole, *[": idle\n\n"] * 10_000, pace_s=0.02)], wire)
    assert talk.ask().blocks == (Text("done"),)


def test_an_early_close_is_never_success(talk_to, wire):
    talk = talk_to([early_close("All done.", call("shell"))], wire)
    with pytest.raises(Unreachable, match="after 4 tries: the stream ended before"):
        talk.ask()
    assert talk.shown == ""


def test_retry_after_is_a_visible_wait_that_can_be_cancelled(talk_to, wire):
    talk = talk_to([attempts(rate_limited(0.02), rate_limited(300), "done")], wire)

    async def cancel_while_waiting():
        task = asyncio.create_task(talk.asking())
        while len(talk.retries) < 2:
            await asyncio.sleep(0.005)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        talk.runner.run(cancel_while_waiting())
    assert [wait_s for _, wait_s in talk.retries] == [0.02, 300]
    assert talk.ask().blocks == (Text("done"),)


def test_a_cancelled_stream_leaves_nothing_for_the_next_request(talk_to, wire):
    talk = talk_to([attempts(reply("old " * 999, pace_s=0.01), "new")], wire)

    async def cancel_mid_stream():
        task = asyncio.create_task(talk.asking())
        while not talk.deltas:
            await asyncio.sleep(0.005)
        task.cancel()
        await asyncio.wait([task])

    talk.runner.run(cancel_mid_stream())
    assert talk.ask().blocks == (Text("new"),)


def test_an_empty_balance_pauses_and_can_be_resumed(talk_to, wire):
    talk = talk_to([attempts(quota_exhausted(), overloaded(), "done")], wire)
    with pytest.raises(QuotaExhausted):
        talk.ask()
    assert talk.retries == []
    assert talk.ask().blocks == (Text("done"),)


def test_a_wait_of_hours_is_a_pause(talk_to):
    later = email.utils.formatdate(time.time() + 7200, usegmt=True)
    with pytest.raises(QuotaExhausted, match="minutes"):
        talk_to([http_error(429, headers={"Retry-After": later})]).ask()


def test_an_overflow_carries_the_limit_where_the_provider_gives_it(talk_to, wire):
    talk = talk_to(["done"], wire, server={"context_window": 8000})
    talk.add(UserMessage("word " * 48_000))
    with pytest.raises(ContextOverflow) as raised:
        talk.ask()
    assert raised.value.limit_tokens == (None if wire == "responses" else 8000)


def test_a_rejected_image_is_named(talk_to, wire):
    talk = talk_to([image_rejected()], wire)
    talk.add(UserMessage("see", (Image("image/png", "aGk="),)))
    with pytest.raises(ImageRejected):
        talk.ask()


def test_a_connection_is_reused_and_a_stale_one_replaced_without_a_wait(talk_to, wire):
    talk = talk_to(lambda request: "ok", wire)
    talk.ask()
    talk.ask()
    talk.model.disconnect()
    talk.ask()
    assert [request.connection for request in talk.model.requests] == [0, 0, 1]
    assert talk.retries == []


def test_a_closed_port_is_named(talk_to):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        with pytest.raises(Unreachable, match=url):
            talk_to([], base_url=url, stall_timeout_s=1).ask()


def test_a_key_never_follows_a_redirect(talk_to, wire):
    with ScriptedModel(["taken"]) as elsewhere:
        talk = talk_to([http_error(307, headers={"Location": elsewhere.base_url})], wire)
        with pytest.raises(ModelError, match="redirects"):
            talk.ask()
        assert elsewhere.requests == elsewhere.rejections == []


@pytest.mark.parametrize("status", [400, 401, 500])
@pytest.mark.parametrize("padding", [0, 575])
def test_an_echoed_key_is_in_no_message(talk_to, wire, status, padding):
    talk = talk_to(lambda r: http_error(status, "x" * padding + r.headers["authorization"]), wire)
    with pytest.raises(ModelError) as raised:
        talk.ask()
    assert talk.key[:12] not in f"{raised.value!r} {raised.value.__context__!r} {talk.retries}"


def test_a_wrong_key_names_its_variable(talk_to, wire):
    talk = talk_to(["done"], wire)
    for talk.key in ("sk-wrong", None, "sk-a\nb", "sk-…"):
        with pytest.raises(KeyRejected, match="_API_KEY"):
            talk.ask()
    talk.key = talk.model.key + "\r\n"
    assert talk.ask().stop == "done"


def test_a_server_without_a_key_is_sent_none(talk_to):
    talk = talk_to(["done"], server={"key": None})
    talk.ask()
    assert "authorization" not in talk.model.requests[0].headers


def test_a_web_page_is_not_retried(talk_to):
    talk = talk_to([raw("<html>Sign in</html>", headers={"Content-Type": "text/html"})])
    with pytest.raises(ModelError, match="web page"):
        talk.ask()
    assert len(talk.model.requests) == 1


def test_an_endless_line_is_refused(talk_to):
    with pytest.raises(ModelError, match="line of more than 16 MB"):
        talk_to([raw(b"data: " + b"x" * 17 * 2**20)]).ask()


def test_a_prompt_that_ollama_cut_is_an_overflow(talk_to):
    status = json.dumps({"models": [{"name": "qwen:latest", "context_length": 4096}]}).encode()

    def serve(connection):
        while request := connection.read():
            data = status if request[0] == "/api/ps" else b"".join(encode_stream("chat", "ok"))
            connection.socket.sendall(http.head(200, {}) + http.chunk(data) + http.chunk(b""))

    server = http.Listener(serve)
    try:
        talk = talk_to([], model="ollama:qwen", base_url=f"http://127.0.0.1:{server.port}/v1")
        assert talk.ask().stop == "done"
        talk.add(UserMessage("word " * 5000))
        with pytest.raises(ContextOverflow, match="OLLAMA_CONTEXT_LENGTH") as raised:
            talk.ask()
    finally:
        server.stop()
    assert raised.value.limit_tokens == 4096
    assert talk.shown == ""
