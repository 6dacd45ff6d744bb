"""How events become the messages that a model sees, and how large those are. No I/O."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from outlast.journal.events import Compacted, Queued
from outlast.messages import AssistantMessage, Message, ToolCall, Usage, UserMessage

# Low for prose, about right for code: an estimate should err towards too many tokens.
CHARS_PER_TOKEN = 3
IMAGE_TOKENS = 1_600

_ENVELOPE_TAG = re.compile(r"<(?=\s*/?\s*(?:mail|notice)\b)", re.IGNORECASE)


def as_message(mail: Queued) -> UserMessage:
    """Only the user's words arrive bare, and no other text can close its own envelope."""
    if mail.sender == "user":
        return UserMessage(mail.text, mail.images)
    text = _ENVELOPE_TAG.sub("&lt;", mail.text)
    if mail.sender == "peer":
        return UserMessage(f'<mail from="{mail.from_name}" role="peer agent">\n{text}\n</mail>')
    return UserMessage(f"<notice>\n{text}\n</notice>")


def clip(text: str, limit_chars: int) -> str:
    if len(text) <= limit_chars:
        return text
    half = max(limit_chars // 2, 1)
    return f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"


def compacted(messages: list[Message], event: Compacted) -> list[Message]:
    kept = messages[len(messages) - event.kept :]
    return [
        UserMessage(event.summary),
        *(
            # A reply is never altered: its reasoning may be signed.
            m
            if isinstance(m, AssistantMessage)
            else replace(m, text=clip(m.text, event.clip_chars))
            for m in kept
        ),
    ]


def without_images(message: Message, reason: str) -> Message:
    if isinstance(message, AssistantMessage) or not message.images:
        return message
    return replace(message, images=(), text=f"{message.text}\n[Image removed: {reason}]")


def estimate_tokens(messages: Iterable[Message]) -> int:
    chars = images = 0
    for message in messages:
        chars += 40
        if isinstance(message, AssistantMessage):
            for block in message.blocks:
                chars += (
                    len(block.arguments) + 60 if isinstance(block, ToolCall) else len(block.text)
                )
        else:
            chars += len(message.text)
            images += len(message.images)
    return chars // CHARS_PER_TOKEN + images * IMAGE_TOKENS


def total_usage(first: Usage, second: Usage) -> Usage:
    return Usage(
        first.input + second.input,
        first.output + second.output,
        first.cache_read + second.cache_read,
        first.cache_write + second.cache_write,
    )
