import tomllib
from pathlib import Path

from support.machine import files_holding

FRESH = dict.fromkeys(("OUTLAST_MODEL", "OPENAI_BASE_URL", "OPENAI_API_KEY"))
FILE_KEYRING = """
import json, os, pathlib, keyring.backend
class Ring(keyring.backend.KeyringBackend):
    priority = 1
    path = pathlib.Path(os.environ["HOME"], "ring.json")
    def get_password(self, service, name):
        return json.loads(self.path.read_text()).get(name) if self.path.exists() else None
    def set_password(self, service, name, key):
        self.path.write_text(json.dumps({name: key}))
"""


def test_the_guide_saves_a_model_and_keeps_its_key_in_the_keyring(machine, open_window):
    model = machine.model(lambda request: "Hello there.")
    (machine.user / "ring.py").write_text(FILE_KEYRING, encoding="utf-8")
    env = FRESH | {"PYTHONPATH": str(machine.user), "PYTHON_KEYRING_BACKEND": "ring.Ring"}
    env["DEEPSEEK_API_KEY"] = "sk-fake-for-another-provider"
    window = open_window(machine, env=env, ready="1. DeepSeek (DEEPSEEK_API_KEY is set)")
    window.press("9", "Enter")
    for question, answer in (
        ("Its address", "localhost"),
        ("That is not an address", model.base_url),
        ("The model's name", "tiny"),
        ("Does it take a key?", "2"),
        ("Paste it", model.key),
    ):
        window.shows(question)
        window.say(answer)
    assert model.key not in window.shows("It is stored in your OS keyring.", "custom:tiny ·")
    assert model.requests == model.rejections == []
    assert tomllib.loads(Path(machine.home.config).read_text(encoding="utf-8")) == {
        "model": "custom:tiny",
        "providers": {"custom": {"base_url": model.base_url, "key_variable": "CUSTOM_API_KEY"}},
    }

    later = open_window(machine, "chat", "hello", env=env)
    assert "Which provider" not in later.shows("Hello there.")
    assert not files_holding(model.key, machine.home.path)


def test_without_a_keyring_a_key_lasts_for_the_chat_and_leaving_saves_nothing(place, open_window):
    model = place.model(lambda request: "Hello there.", wire="anthropic")
    left = open_window(place, env=FRESH, ready="Which provider?")
    left.press("C-c")
    left.shows("exit code 130")
    assert not Path(place.home.config).exists()

    window = open_window(place, "chat", "hi", env={"ANTHROPIC_API_KEY": None}, ready="Paste it")
    window.say(model.key)
    window.shows("was not stored", "Hello there.")


def test_with_no_terminal_it_says_what_to_use(machine):
    assert 'outlast run "TASK"' in machine.outlast(code=2).stderr
    assert not Path(machine.home.host_lock).exists()
