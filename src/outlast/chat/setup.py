"""The first run: choosing a provider, a model and a key. Nothing here opens a connection."""

from prompt_toolkit import prompt
from prompt_toolkit.shortcuts import choice

from outlast.client import keys
from outlast.client.credentials import with_stored_key
from outlast.config import editing, load_config
from outlast.display import inert
from outlast.errors import MissingKey, UsageError
from outlast.home import Home
from outlast.models.providers import PRESETS, Preset, resolve_endpoint

# A server of the user's choosing gets a name and a variable of its own, so never OpenAI's key.
_ANY_SERVER = Preset("custom", "Another Chat Completions server", "", "CUSTOM_API_KEY", local=True)


def ensure_model(home: Home, model: str | None, env: dict[str, str]) -> dict[str, str]:
    """The environment, with the key that the model needs. Asks only for what is missing."""
    model = model or env.get("OUTLAST_MODEL") or load_config(home, None).model
    if model:
        return _with_key(home, model, env)
    print("Welcome to Outlast. It needs a model; `outlast demo` shows it at work without one.\n")
    preset = _choose_provider(env)
    if preset.local:
        _choose_address(home, preset, env)
    model = f"{preset.name}:{_choose_model(preset)}"
    if preset is _ANY_SERVER and choice("Does it take a key?", options=[(0, "No"), (1, "Yes")]):
        _save(home, preset.key_variable, "providers", preset.name, "key_variable")
    env = _with_key(home, model, env)
    _save(home, model, "model")
    print(inert(f"\nSaved {model} in {home.config}. /model switches it.\n"))
    return env


def _choose_provider(env: dict[str, str]) -> Preset:
    presets = [*(each for each in PRESETS.values() if each.name != "openai-chat"), _ANY_SERVER]
    presets.sort(key=lambda preset: not env.get(preset.key_variable))
    options = [
        (each, each.title + f" ({each.key_variable} is set)" * bool(env.get(each.key_variable)))
        for each in presets
    ]
    return choice("Which provider?", options=options)


def _choose_address(home: Home, preset: Preset, env: dict[str, str]) -> None:
    if preset.url_variable and env.get(preset.url_variable):
        return
    setting = ("providers", preset.name, "base_url")
    usual = editing.value_in_force(home, home.path, 'providers."{1}".{2}'.format(*setting))
    while True:
        url = _ask(f"Its address ({usual or preset.base_url or 'ending in /v1'}): ")
        if not url and (usual or preset.base_url):
            return
        try:
            _save(home, url, *setting)
        except UsageError:
            print("That is not an address. Write it like http://localhost:8000/v1.")
        else:
            return


def _choose_model(preset: Preset) -> str:
    options = [*((name, name) for name in preset.models), ("", "Another")]
    name = choice("Which model?", options=options) if preset.models else ""
    while not name:
        name = _ask("The model's name: ")
    return name


def _with_key(home: Home, model: str, env: dict[str, str]) -> dict[str, str]:
    if _is_usable(home, model, env):
        return env
    if _is_usable(home, model, keyed := with_stored_key(home, model, env)):
        return keyed
    variable, base_url = keys.key_place(home, model, env)
    print(inert(f"\n{variable} is not set, and {base_url} needs a key."))
    while not (key := _ask("Paste it (it is not shown): ", secret=True)):
        print(f"Or leave with Ctrl-C, and set {variable}.")
    try:
        keys.store_key(variable, base_url, key)
        print("It is stored in your OS keyring.")
    except UsageError as error:
        print(inert(f"It is used for this chat, but was not stored. {error}"))
    return env | {variable: key}


def _is_usable(home: Home, model: str, env: dict[str, str]) -> bool:
    try:
        resolve_endpoint(model, env, load_config(home, None))
    except MissingKey:
        return False
    return True


def _ask(question: str, *, secret: bool = False) -> str:
    try:
        return prompt(question, is_password=secret).strip()
    except EOFError:
        raise KeyboardInterrupt from None


def _save(home: Home, value: str, *setting: str) -> None:
    editing.change(home.config, setting, value, project=False)
