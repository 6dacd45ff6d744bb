"""Ollama cuts a prompt that does not fit, and answers as if it had read it all.

Its window is a setting of the server, often only 4,096 tokens. Its own API reports it.
"""

from outlast.messages import Endpoint, Usage
from outlast.models import wire
from outlast.models.errors import ContextOverflow
from outlast.models.providers import name_of, provider_of

_BYTES_PER_TOKEN = 3.5


def status_url(endpoint: Endpoint) -> str | None:
    """Where the loaded models are listed, or None if the endpoint is not Ollama."""
    root = endpoint.base_url.removesuffix("/v1")
    is_ollama = provider_of(endpoint) == "ollama" or root.endswith(":11434")
    return root + "/api/ps" if is_ollama else None


def window_in(status: bytes, endpoint: Endpoint) -> int:
    """0 if the server does not say."""
    name = name_of(endpoint).lower()
    try:
        models = wire.load(status)["models"]
        loaded = (model for model in models if model["name"].lower() in (name, f"{name}:latest"))
        return wire.count(next(loaded, None), "context_length")
    except ValueError, LookupError, TypeError, AttributeError:
        return 0


def check_fit(window_tokens: int, text_bytes: int, usage: Usage) -> None:
    if window_tokens and max(text_bytes / _BYTES_PER_TOKEN, usage.input) >= window_tokens:
        raise ContextOverflow(
            f"Ollama runs this model with a window of {window_tokens} tokens, which cannot hold "
            "the request. Restart it with a larger one: OLLAMA_CONTEXT_LENGTH=65536 ollama serve",
            window_tokens,
        )
