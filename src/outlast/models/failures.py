"""What a provider's error means. Statuses and codes differ, so the words count as well."""

import re
import time
from collections.abc import Mapping

from outlast.messages import Endpoint
from outlast.models import wire
from outlast.models.errors import (
    ContextOverflow,
    ImageRejected,
    Interrupted,
    KeyRejected,
    ModelError,
    QuotaExhausted,
    Reported,
)
from outlast.models.providers import provider_of

LONGEST_WAIT_S = 600  # a limit that lasts longer pauses the session instead
_SHOWN_CHARS = 600

_OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|request_too_large|prompt (is )?too long"
    r"|input is too long|maximum (context|prompt|model) length|reduce the length of the messages"
    r"|(exceeds?|(greater|longer|larger) than) [\w' ]{0,30}context[ _](window|size|length|limit)"
    r"|context (window|size|length) (has been |is )?exceed|context length of only"
    r"|token count.{0,40}exceeds the|maximum allowed input length|exceeded model token limit"
)
_LIMITS = (
    r"n_ctx\W{1,4}(\d+)",  # llama.cpp, LM Studio
    r"> ([\d,]+) maximum",  # Anthropic
    r"context limit: \d+ \+ \d+ > (\d+)",
    r"tokens allowed \(?(\d+)",  # Gemini
    r"(?:context|prompt|model|input) (?:length|size|window) (?:is only|is|of only|of) ([\d,]{3,})",
    r"context (?:length|size) \(([\d,]{3,})",
    r"(\d+) maximum context length",  # Mistral
    r"(?:limit of|token limit:|configured limit of) (\d+)",
)
_QUOTA = (
    r"insufficient.(quota|balance|credits|funds)|credit balance"
    r"|billing_(hard_limit|error|not_active)"
    r"|usage.limit|spend(ing)?.(limit|cap)|more credits|credits are depleted|per.?day"
)
_KEY = r"authentication_error|invalid.api.key|api.key.not.valid|api.key.expired|valid api key"
_IMAGE = r"image|\bvision|multi-?modal|mmproj"
_REFUSALS = (0, 400, 404, 415, 422, 500)  # OpenRouter says 404, and llama.cpp 500
_PERMANENT = r"invalid_request|invalid_prompt|not_found|permission_error|bad.?request|_policy"


def classify(report: Reported, endpoint: Endpoint, has_images: bool) -> ModelError | Interrupted:
    whole, status = complaint_of(report).lower(), _status(report)
    said = f"{endpoint.model} answered {status or 'with an error'}: {_words(report.body)}"
    wait_s = report.wait_s if report.wait_s is not None else _wait_in_words(whole)
    if status == 402 or (status not in (401, 413) and re.search(_QUOTA, whole)):
        return QuotaExhausted(f"{said}\nAdd credit or wait for the limit to reset, then resume.")
    if status == 429 and (too_large := re.search(r"request too large.*?limit:? (\d+)", whole)):
        return ContextOverflow(said, int(too_large[1]))  # above the limit for a whole minute
    if has_images and "request_too_large" in whole:  # Anthropic's limit on bytes, not on tokens
        return ImageRejected(said)
    if status != 429 and re.search(_OVERFLOW, whole):
        return ContextOverflow(said, _limit_tokens(whole))
    if status == 413 and not has_images:
        return ContextOverflow(said, _limit_tokens(whole))
    if status in (401, 403) or re.search(_KEY, whole):
        variable = endpoint.key_variable or f"providers.{provider_of(endpoint)}.key_variable"
        return KeyRejected(f"{said}\nCheck {variable}, and that the key may use this model.")
    if has_images and (status == 413 or (status in _REFUSALS and re.search(_IMAGE, whole))):
        return ImageRejected(said)
    if status in (408, 409, 425, 429) or (status >= 500 and status != 501):
        if wait_s is not None and wait_s > LONGEST_WAIT_S:
            return QuotaExhausted(f"{said}\nIt asks for a wait of {wait_s / 60:.0f} minutes.")
        return Interrupted(said, wait_s)
    if not status and not re.search(_PERMANENT, whole):
        return Interrupted(said, wait_s)
    if status in (404, 405, 501):
        said += f"\nCheck the model's name and the base URL, {endpoint.base_url}."
    elif re.search(r"max_(output_|completion_)?tokens", whole):
        said += f"\nSet providers.{provider_of(endpoint)}.max_output_tokens."
    return ModelError(said)


def complaint_of(report: Reported) -> str:
    body = report.body
    return body if isinstance(body, str) else wire.dump(body).decode()


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    for name, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit_s
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(value)
    return max(mktime_tz(date) - time.time(), 0) if date and date[0] < 10_000 else None


def _error_in(body: object) -> object:
    if isinstance(body, list) and body:
        body = body[0]
    return (body.get("error") or body) if isinstance(body, dict) else body


def _status(report: Reported) -> int:
    """An error inside HTTP 200 may carry the status that it stands for. If not, 0."""
    if report.status != 200:
        return report.status
    error = _error_in(report.body)
    code = str(error.get("code")) if isinstance(error, dict) else ""
    return int(code) if re.fullmatch(r"[45]\d\d", code) else 0


def _words(body: object) -> str:
    """The server's own explanation, on one line and without control characters."""
    error = _error_in(body)
    if isinstance(error, dict):
        metadata = error.get("metadata")
        upstream = metadata.get("raw") if isinstance(metadata, dict) else None  # OpenRouter
        error = error.get("message") or error.get("detail") or error
        error = f"{error} {upstream}" if upstream else error
    text = wire.as_text(error)
    if text.lstrip().startswith("<"):
        text = re.sub(r"<[^<>]*>", " ", text)
    printable = "".join(c if c.isprintable() else " " for c in text[: 8 * _SHOWN_CHARS])
    return " ".join(printable.split())[:_SHOWN_CHARS] or "(no explanation)"


def _limit_tokens(text: str) -> int | None:
    for pattern in _LIMITS:
        if found := re.search(pattern, text):
            return int(found[1].replace(",", "")[:12] or 0) or None
    return None


def _wait_in_words(text: str) -> float | None:
    found = re.search(r"(?:try again|retry) in (\d{1,9}(?:\.\d+)?) ?(ms|s)", text)
    return float(found[1]) / (1000 if found[2] == "ms" else 1) if found else None
