import asyncio
import datetime

import genai_prices
import pytest

from outlast.config.schema import Config, Provider
from outlast.errors import MissingKey, UsageError
from outlast.messages import Endpoint, Usage
from outlast.models import prices
from outlast.models.price_lookup import look_up
from outlast.models.providers import PRESETS, resolve_endpoint


def test_the_option_beats_the_environment_which_beats_the_configuration():
    config, env = Config(model="ollama:c"), {"OUTLAST_MODEL": "ollama:b"}
    assert resolve_endpoint("Ollama:a:7b", env, config).model == "ollama:a:7b"
    assert resolve_endpoint(None, env, config).model == "ollama:b"
    assert resolve_endpoint(None, {}, config).model == "ollama:c"


@pytest.mark.parametrize(
    ("model", "env", "error", "advice"),
    [
        (None, {}, MissingKey, "ANTHROPIC_API_KEY="),
        (None, {"GEMINI_API_KEY": "k"}, MissingKey, "OUTLAST_MODEL=gemini:"),
        ("anthropic:m", {"ANTHROPIC_API_KEY": " "}, MissingKey, "export ANTHROPIC_API_KEY="),
        ("openai-chat:m", {}, MissingKey, "export OPENAI_API_KEY="),
        ("gpt", {}, UsageError, "provider:name"),
        ("qwen:7b", {}, UsageError, "ollama, llama.cpp"),
        ("openai-chat:m", {"OPENAI_BASE_URL": "localhost:1"}, UsageError, "OPENAI_BASE_URL is not"),
        ("openai-chat:m", {"OPENAI_BASE_URL": "http://h:x"}, UsageError, "OPENAI_BASE_URL is not"),
        ("openai-chat:m", {"OPENAI_BASE_URL": "http://a:b@h"}, UsageError, "holds a password"),
    ],
)
def test_errors_say_what_to_do(model, env, error, advice):
    with pytest.raises(error, match=advice):
        resolve_endpoint(model, env, Config())


def test_a_custom_chat_server_gets_a_key_only_if_one_is_set():
    env = {"OPENAI_BASE_URL": "http://h:1/v1/"}
    assert resolve_endpoint("openai-chat:m", env, Config()) == Endpoint(
        "openai-chat:m", "chat", "http://h:1/v1"
    )
    env["OPENAI_API_KEY"] = "k"
    assert resolve_endpoint("openai-chat:m", env, Config()).key_variable == "OPENAI_API_KEY"
    assert resolve_endpoint("vllm:m", env, Config()).key_variable is None


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":9", "http://127.0.0.1:9/v1"),
        ("[::1]", "http://[::1]:11434/v1"),
        ("https://box.test/", "https://box.test/v1"),
    ],
)
def test_ollama_host(host, url):
    assert resolve_endpoint("ollama:m", {"OLLAMA_HOST": host}, Config()).base_url == url


def test_providers_of_the_users_own():
    work = Provider("https://w.test", "anthropic", "WORK_KEY", 9000, 500, 7)
    config = Config(providers={"work": work, "vllm": Provider("http://gpu.test/v1")})
    expected = Endpoint("work:m", "anthropic", "https://w.test", "WORK_KEY", 9000, 500, None, 7)
    assert resolve_endpoint("work:m", {"WORK_KEY": "k"}, config) == expected
    assert resolve_endpoint("vllm:m", {}, config).base_url == "http://gpu.test/v1"
    with pytest.raises(MissingKey, match="WORK_KEY"):
        resolve_endpoint("work:m", {}, config)


def test_every_suggested_hosted_model_has_a_price():
    for preset in PRESETS.values():
        for name in () if preset.local else preset.models:
            assert look_up(preset.name, name, preset.base_url).slots, name


@pytest.mark.parametrize(
    ("provider", "name"), [("anthropic", "claude-sonnet-5-6"), ("openai", "gpt-5.5")]
)
def test_costs_agree_with_the_library(provider, name):
    endpoint = Endpoint(f"{provider}:{name}", "chat", PRESETS[provider].base_url)
    asyncio.run(prices.prepare(endpoint))
    assert prices.context_window(endpoint) >= 200_000
    for usage in (Usage(1000, 100), Usage(90_000, 500, 80_000, 5000), Usage(300_000, 9, 200_000)):
        theirs = genai_prices.Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
        )
        now = datetime.datetime.now(datetime.UTC)
        price = genai_prices.calc_price(
            theirs, name, provider_id=provider, genai_request_timestamp=now
        )
        assert prices.cost_usd(endpoint, usage) == pytest.approx(float(price.total_price))


@pytest.mark.parametrize(
    ("model", "url"),
    [
        ("ollama:gpt-5.5", "http://box.test"),
        ("openai:m", "http://127.0.0.1"),
        ("x:nameless", "https://x.test"),
    ],
)
def test_local_and_unknown_models_have_no_price(model, url):
    endpoint = Endpoint(model, "chat", url, context_window=5000)
    assert prices.cost_usd(endpoint, Usage(1, 1)) is None
    assert prices.context_window(endpoint) == 5000
