"""Providers' errors, in their own words."""

import pytest

from outlast.messages import Endpoint
from outlast.models.errors import (
    ContextOverflow,
    ImageRejected,
    Interrupted,
    KeyRejected,
    ModelError,
    QuotaExhausted,
    Reported,
)
from outlast.models.failures import classify, retry_after_s


def classified(status, error, has_images=False):
    body = {"error": {"message": error} if isinstance(error, str) else error}
    return classify(Reported(body, status), Endpoint("p:m", "chat", "http://h"), has_images)


OVERFLOWS = {
    "anthropic": (400, "prompt is too long: 213462 tokens > 200000 maximum", 200_000),
    "anthropic, output": (
        400,
        "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000",
        200_000,
    ),
    "anthropic, bytes": (413, {"type": "request_too_large", "message": "Request too big"}, None),
    "openai, in a stream": (200, {"code": "context_length_exceeded", "message": "Too long."}, None),
    "openai, limit": (
        400,
        {
            "code": "context_length_exceeded",
            "message": "Input tokens exceed the configured limit of 272000 tokens.",
        },
        272_000,
    ),
    "openai, per minute": (
        429,
        "Request too large for m on tokens per min (TPM): Limit 30000, Requested 40000.",
        30_000,
    ),
    "deepseek": (
        400,
        "This model's maximum context length is 131072 tokens. However, you requested 140000",
        131_072,
    ),
    "openrouter": (
        400,
        "This endpoint's maximum context length is 32768 tokens",
        32_768,
    ),
    "gemini": (
        400,
        "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).",
        1_048_575,
    ),
    "vllm": (
        400,
        "Input length (265330) exceeds model's maximum context length (262144).",
        262_144,
    ),
    "vllm, engine": (
        400,
        "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
        8192,
    ),
    "llama.cpp": (
        400,
        {
            "message": "the request exceeds the available context size, try increasing it",
            "n_prompt_tokens": 5000,
            "n_ctx": 4096,
        },
        4096,
    ),
    "ollama": (400, "the input length exceeds the context length", None),
    "lm studio": (
        200,
        "However, the model is loaded with context length of only 4096 tokens",
        4096,
    ),
    "xai": (
        400,
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens",
        131_072,
    ),
    "mistral": (
        400,
        "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
        32_768,
    ),
}


@pytest.mark.parametrize("provider", OVERFLOWS)
def test_overflow(provider):
    status, error, limit_tokens = OVERFLOWS[provider]
    failure = classified(status, error)
    assert isinstance(failure, ContextOverflow)
    assert failure.limit_tokens == limit_tokens


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (402, "Insufficient Balance", QuotaExhausted),
        (400, "You have reached your specified API usage limits.", QuotaExhausted),
        (429, "Rate limit exceeded: free-models-per-day", QuotaExhausted),
        (200, {"code": 402, "message": "Provider returned error"}, QuotaExhausted),
        (
            429,
            "You exceeded your current quota, check your billing details. Please retry in 7.5s.",
            Interrupted,
        ),
        (429, "Too many tokens, please wait before trying again.", Interrupted),
        (200, {"code": 502, "message": "Provider disconnected"}, Interrupted),
        (503, "Provisioning the image model", Interrupted),
        (400, "API key not valid. Please pass a valid API key.", KeyRejected),
        (404, "No endpoints found that support image input", ImageRejected),
        (413, {"type": "request_too_large", "message": "Request too big"}, ImageRejected),
        (
            500,
            "image input is not supported - hint: you may need to provide the mmproj",
            ImageRejected,
        ),
        (404, "model 'm' not found", ModelError),
        (200, {"type": "invalid_request_error", "message": "No."}, ModelError),
    ],
)
def test_kind(status, error, kind):
    assert type(classified(status, error, has_images=True)) is kind


def test_waits():
    assert classified(429, "Please try again in 250ms.").wait_s == 0.25
    assert retry_after_s({"retry-after-ms": "1500", "retry-after": "2"}) == 1.5
    assert retry_after_s({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}) == 0
    assert [retry_after_s({"retry-after": odd}) for odd in ("nan", "-1", "", "soon")] == [None] * 4


def test_a_message_is_short_and_cannot_drive_a_terminal():
    message = str(classified(400, "bad\x1b]0;title\x07\n" + "x" * 100_000))
    assert message.isprintable()
    assert len(message) < 700
