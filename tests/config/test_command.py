import io
import json

import keyring
import keyring.backend
import keyring.backends.fail
import pytest

from outlast.cli.main import parser_for
from outlast.client.keys import stored_key
from outlast.errors import UsageError


@pytest.fixture
def config(folders, capsys, monkeypatch):
    monkeypatch.chdir(folders.repository)

    def run(*words):
        args = parser_for("config").parse_args(words)
        assert args.run_command(args) == 0
        return "".join(capsys.readouterr())

    return run


def test_set_keeps_comments_and_line_ends(folders, config):
    path = folders.write(
        folders.own / "config.toml", '# mine\r\n[sandbox]\r\nmode = "off" # why\r\n'
    )
    config("set", "sandbox.mode", "read-only")
    config("set", "sandbox.hidden", ".env", "a b")
    config("set", "model", "ollama:qwen")
    text = path.read_bytes().decode()
    assert text.startswith("# mine\r\n")
    assert 'mode = "read-only" # why\r\n' in text
    assert text.count("\n") == text.count("\r\n")
    assert config("get", "model") == "ollama:qwen\n"
    assert json.loads(config("get", "sandbox.hidden", "--json")) == [".env", "a b"]


@pytest.mark.parametrize(
    "before", ["", 'providers.a.wire = "chat"\n', 'providers = {a = {wire = "chat"}}\n']
)
def test_set_fits_any_spelling_of_a_table(folders, config, before):
    folders.write(folders.own / "config.toml", before)
    config("set", 'providers."llama.cpp".context_window', "8192")
    config("set", "providers.a.stall_timeout_s", "1.5")
    config("set", "shell", "123")
    providers = json.loads(config("get", "providers", "--json"))
    assert providers["llama.cpp"]["context_window"] == 8192
    assert providers["a"]["stall_timeout_s"] == 1.5
    assert config("get", "shell", "--json") == '"123"\n'


@pytest.mark.parametrize(
    "words",
    [
        ("sandbox.mode", "loose"),
        ("sandbox.mod", "off"),
        ("sandbox.hidden", ".env,secrets"),
        ("team.max_depth", "-1"),
        ("sandbox", "off"),
        ("model", "a", "b"),
        ("--project", "shell", "./mine"),
    ],
)
def test_a_bad_set_changes_nothing(folders, config, words):
    path = folders.write(folders.own / "config.toml", "# mine\n")
    with pytest.raises(UsageError):
        config("set", *words)
    assert path.read_bytes() == b"# mine\n"
    assert not (folders.repository / ".outlast").exists()


def test_unset_mends_a_file_with_an_unknown_setting(folders, config):
    folders.write(folders.own / "config.toml", 'modle = "x"\nshell = "sh"\n')
    config("unset", "modle")
    assert config("get", "shell") == "sh\n"
    config("unset", "shell")
    assert config("get", "shell", "--json") == "null\n"


def test_show_says_where_each_value_comes_from(folders, config):
    config("set", "model", "ollama:qwen")
    config("set", "--project", "sandbox.mode", "read-only")
    assert "stricter value counts" in config("set", "sandbox.mode", "off")
    shown = json.loads(config("show", "--json"))
    project_file = folders.repository / ".outlast" / "config.toml"
    assert shown["model"] == {"value": "ollama:qwen", "source": f"{folders.home.config}:1"}
    assert shown["sandbox.mode"] == {"value": "read-only", "source": f"{project_file}:2"}
    assert shown["host.idle_exit_s"] == {"value": 600, "source": "default"}
    assert 'model = "ollama:qwen"' in config()
    assert json.loads(config("--json")) == shown
    assert config("--json", "-C", str(folders.user), "get", "sandbox.mode") == '"off"\n'


def test_a_file_linked_from_dotfiles_stays_a_link(folders, config):
    target = folders.write(folders.user / "dotfiles" / "outlast.toml", "")
    folders.link(folders.own / "config.toml", target)
    config("set", "shell", "sh")
    assert target.read_bytes() == b'shell = "sh"\n'


class MemoryKeyring(keyring.backend.KeyringBackend):
    priority = 1

    def __init__(self):
        self.stored = {}

    def get_password(self, service, username):
        return self.stored.get((service, username))

    def set_password(self, service, username, password):
        self.stored[service, username] = password

    def delete_password(self, service, username):
        del self.stored[service, username]


def test_a_stored_key_is_bound_to_its_base_url(config, monkeypatch):
    monkeypatch.setattr(keyring.core, "_keyring_backend", MemoryKeyring())
    monkeypatch.delenv("ANTHROPIC_BASE_URL", raising=False)
    monkeypatch.setattr("sys.stdin", io.StringIO(" sk-fake-123\r\n"))
    assert "sk-fake" not in config("key", "anthropic")
    assert stored_key("ANTHROPIC_API_KEY", "https://api.anthropic.com/") == "sk-fake-123"
    assert stored_key("ANTHROPIC_API_KEY", "https://example.org") is None
    config("key", "anthropic", "--forget")
    assert stored_key("ANTHROPIC_API_KEY", "https://api.anthropic.com") is None


def test_without_a_keyring_the_variable_is_named(config, monkeypatch):
    monkeypatch.setattr(keyring.core, "_keyring_backend", keyring.backends.fail.Keyring())
    with pytest.raises(UsageError, match=r"no keyring.*Set OPENROUTER_API_KEY"):
        config("key", "openrouter")
    assert stored_key("OPENROUTER_API_KEY", "https://openrouter.ai/api/v1") is None


def test_storing_an_optional_key_makes_it_count(config, monkeypatch):
    monkeypatch.setattr(keyring.core, "_keyring_backend", MemoryKeyring())
    monkeypatch.setattr("sys.stdin", io.StringIO("fake\n"))
    config("key", "vllm")
    assert config("get", "providers.vllm.key_variable") == "VLLM_API_KEY\n"
