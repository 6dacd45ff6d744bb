"""From `provider:name` to an endpoint. Light: clients import it for the first-run guide."""

from collections.abc import Mapping
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from outlast.config.schema import Config, Provider
from outlast.errors import MissingKey, UsageError
from outlast.messages import Endpoint


class Preset(Struct, frozen=True):
    name: str
    title: str
    base_url: str
    key_variable: str
    models: tuple[str, ...] = ()  # suggestions, the usual choice first
    wire: Literal["chat", "responses", "anthropic"] = "chat"
    url_variable: str | None = None
    local: bool = False  # runs on the user's machine, usually without a key


_OPENAI = ("https://api.openai.com/v1", "OPENAI_API_KEY")
PRESETS = {
    preset.name: preset
    for preset in (
        Preset("anthropic", "Anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY",
               ("claude-sonnet-5-6", "claude-opus-5-6", "claude-haiku-5-5"),
               "anthropic", "ANTHROPIC_BASE_URL"),
        Preset("openai", "OpenAI", *_OPENAI, ("gpt-6.2-sol", "gpt-6.3-astra", "gpt-6-luna"),
               "responses", "OPENAI_BASE_URL"),
        Preset("gemini", "Google Gemini", "https://generativelanguage.googleapis.com/v1beta/openai",
               "GEMINI_API_KEY", ("gemini-3.8-flash", "gemini-3.1-pro-preview")),
        Preset("deepseek", "DeepSeek", "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY",
               ("deepseek-v4-pro", "deepseek-flash")),
        Preset("openrouter", "OpenRouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY",
               ("anthropic/claude-haiku-5.5",)),
        Preset("ollama", "Ollama", "http://127.0.0.1:11434/v1", "OLLAMA_API_KEY",
               ("qwen3-coder:30b", "gpt-oss:20b"), url_variable="OLLAMA_HOST", local=True),
        Preset("llama.cpp", "llama.cpp", "http://127.0.0.1:8080/v1", "LLAMA_API_KEY", local=True),
        Preset("vllm", "vLLM", "http://127.0.0.1:8000/v1", "VLLM_API_KEY", local=True),
        Preset("openai-chat", "Any Chat Completions server", *_OPENAI,
               url_variable="OPENAI_BASE_URL"),
    )
}  # fmt: skip


def resolve_endpoint(model: str | None, env: Mapping[str, str], config: Config) -> Endpoint:
    """`env` includes the secrets: whether a key is set decides whether one is used."""
    chosen = (model or env.get("OUTLAST_MODEL") or config.model or "").strip()
    if not chosen:
        raise MissingKey(_how_to_choose(env))
    provider, _, name = chosen.partition(":")
    if provider not in config.providers:
        provider = provider.lower()
    preset, own = PRESETS.get(provider), config.providers.get(provider, Provider())
    if not name.strip() or not (preset or provider in config.providers):
        known = ", ".join({**PRESETS, **config.providers})
        raise UsageError(
            f"{chosen!r} is not a model. Write provider:name, such as "
            f"{_example(PRESETS['anthropic'])}. The providers are {known}."
        )
    base_url = _base_url(provider, preset, own, env)
    return Endpoint(
        model=f"{provider}:{name.strip()}",
        wire=own.wire or (preset.wire if preset else "chat"),
        base_url=base_url,
        key_variable=_key_variable(chosen, preset, own, base_url, env),
        context_window=own.context_window or config.context_window,
        max_output_tokens=own.max_output_tokens,
        reasoning_effort=config.reasoning_effort,
        stall_timeout_s=own.stall_timeout_s or 300,
    )


def provider_of(endpoint: Endpoint) -> str:
    return endpoint.model.partition(":")[0]


def name_of(endpoint: Endpoint) -> str:
    return endpoint.model.partition(":")[2]


def host_of(endpoint: Endpoint) -> str:
    return urlsplit(endpoint.base_url).hostname or ""


def is_at(endpoint: Endpoint, provider: str) -> bool:
    """Whether the endpoint is on that provider's own servers, whatever the user has named it."""
    return host_of(endpoint) == urlsplit(PRESETS[provider].base_url).hostname


def is_loopback(endpoint: Endpoint) -> bool:
    host = host_of(endpoint)
    numeric = host.replace(".", "").isdigit()
    return host in ("localhost", "::1", "0.0.0.0") or (numeric and host.startswith("127."))


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _base_url(provider: str, preset: Preset | None, own: Provider, env: Mapping[str, str]) -> str:
    source, url = f"providers.{provider}.base_url", own.base_url
    if preset and preset.url_variable and (value := env.get(preset.url_variable, "").strip()):
        source, url = preset.url_variable, _ollama_url(value) if provider == "ollama" else value
    url = url or (preset.base_url if preset else None)
    if url is None:
        raise UsageError(f"The provider {provider} has no address. Set {source}.")
    # The address is stored with the session and shown, so neither message repeats it.
    if not is_http_url(url):
        raise UsageError(f"{source} is not a URL. Write it like http://localhost:8000/v1.")
    parts = urlsplit(url)
    if "@" in parts.netloc or "key=" in parts.query.lower():
        raise UsageError(f"{source} holds a password or key. Put it in the key's variable instead.")
    return parts._replace(path=parts.path.rstrip("/"), fragment="").geturl()


def _ollama_url(value: str) -> str:
    """OLLAMA_HOST is also the server's own setting, so it is often just `0.0.0.0` or `:11434`."""
    if "://" not in value:
        host = value if ":" in value.rpartition("]")[2] else value + ":11434"
        value = "http://" + ("127.0.0.1" + host if host.startswith(":") else host)
    return value.replace("//0.0.0.0", "//127.0.0.1").rstrip("/").removesuffix("/v1") + "/v1"


def _key_variable(
    model: str, preset: Preset | None, own: Provider, base_url: str, env: Mapping[str, str]
) -> str | None:
    variable = own.key_variable or (preset.key_variable if preset else None)
    if variable is None or env.get(variable, "").strip():
        return variable
    if preset and not own.key_variable:
        elsewhere = urlsplit(base_url).hostname != urlsplit(preset.base_url).hostname
        if preset.local or (elsewhere and preset.wire == "chat"):
            return None
    raise MissingKey(f"{model} needs a key. Set it, then try again:\n\n  export {variable}=...")


def _example(preset: Preset) -> str:
    return f"{preset.name}:{preset.models[0]}"


def _how_to_choose(env: Mapping[str, str]) -> str:
    hosted = [preset for preset in PRESETS.values() if preset.models and not preset.local]
    keyed = [preset for preset in hosted if env.get(preset.key_variable)]
    lines = [f"export OUTLAST_MODEL={_example(preset)}" for preset in keyed] or [
        f"export OUTLAST_MODEL={_example(preset)} {preset.key_variable}=..."
        for preset in hosted[:2]
    ]
    lines.append(f"export OUTLAST_MODEL={_example(PRESETS['ollama'])}   # local, no key")
    return (
        "No model is chosen. Pass --model, run `outlast config set model provider:name`, "
        "or set one of:\n\n  " + "\n  ".join(lines) + "\n\n`outlast demo` needs no model."
    )
