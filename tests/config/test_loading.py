import json
import subprocess
import sys

import pytest

from outlast.config import Config, load_config
from outlast.errors import UsageError
from outlast.sandbox.domains import matches

SAMPLE = '# café\nmodel = "ollama:qwen"\n\n[sandbox]\nwritable = ["~/données"]\n'


def load(folders, user=None, project=None):
    if user is not None:
        folders.write(folders.own / "config.toml", user)
    if project is not None:
        folders.write(folders.repository / ".outlast" / "config.toml", project)
    return load_config(folders.home, str(folders.repository))


def test_without_files_no_parser_is_imported(folders):
    program = (
        "import sys; from outlast.config import *; from outlast.home import Home\n"
        "assert load_config(Home(), '.') == Config()\n"
        "print([name for name in ('tomllib', 'tomlkit') if name in sys.modules])"
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=folders.repository)
    assert output.strip() == b"[]"


def test_a_load_is_reused_until_the_file_changes(folders):
    first = load(folders, SAMPLE)
    assert load(folders) is first
    assert load(folders, 'model = "vllm:x"').model == "vllm:x"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_editors_save_them(folders, encoding, newline):
    config = load(folders, SAMPLE.replace("\n", newline).encode(encoding))
    assert (config.model, config.sandbox.writable) == ("ollama:qwen", ("~/données",))


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        ('\nmodle = "x"', 2, "Did you mean model?"),
        ('[Sandbox]\nmode = "off"', 1, "Did you mean sandbox?"),
        ('[sandbox]\n\nmode = "readonly"', 3, "Did you mean read-only?"),
        ('[sandbox]\nmode = "off"\nmodel = "x"', 3, "model belongs above the first [table]"),
        ('sandbox.hidden = ".env"', 1, "must be a list"),
        ('sandbox.hidden = ["a", "$HOME/private.txt"]', 1, "begin it with ~/"),
        ("sandbox.hidden = ['%USERPROFILE%\\a']", 1, "variables are not expanded"),
        ('sandbox.hidden = [".env,secrets"]', 1, "comma does not separate"),
        ('sandbox.hidden = ["**/*.pem"]', 1, "wildcards"),
        ('sandbox.writable = ["~/a, ~/b"]', 1, "comma does not separate"),
        ('agents.a.writable = ["~bob/a"]', 1, "only ~/"),
        ('sandbox.domains = ["https://a.org/"]', 1, "no scheme or path"),
        ('mcp.a.domains = ["a.org,b.org"]', 1, "several domains"),
        ('sandbox.domains = ["*a.org"]', 1, "*.example.org"),
        ('[providers.a]\nwire = "chat"\n[providers.b]\nwire = "grpc"', 4, "providers.b.wire"),
        ('\nproviders = {a = {base_url = "host:80"}}', 2, "starts with http://"),
        ('context_window = "128000"', 1, "without quotes"),
        ("[host]\nidle_exit_s = nan", 2, "seconds above 0"),
        ("[team]\nmax_depth = true", 2, "a whole number"),
        ('sandbox = "off"', 1, "must be a table"),
        ("\nmodel = “x”", 2, "curly quotes"),
        ('shell = "C:\\Users\\x.exe"', 1, "single quotes"),
        (SAMPLE.encode("cp1252"), 1, "not UTF-8"),
    ],
)
def test_mistakes_are_named_with_their_line(folders, text, line, advice):
    with pytest.raises(UsageError) as caught:
        load(folders, text)
    assert f"{folders.home.config}:{line}:" in str(caught.value)
    assert advice in str(caught.value)


def test_unusual_paths_and_domains_are_kept_and_work(folders):
    paths = ["routes/$id.tsx", "app/[slug]", "./Smith, John", "~/a,b", "C:\\$Recycle.Bin", "~"]
    names = ["*:443", "*.A.org", "[::1]:80", "bücher.example"]
    text = f"[sandbox]\nhidden = {json.dumps(paths)}\ndomains = {json.dumps(names)}"
    sandbox = load(folders, text).sandbox
    assert (list(sandbox.hidden), list(sandbox.domains)) == (paths, names)
    assert matches("*:443", "a.org", 443) and not matches("*:443", "a.org", 80)


@pytest.mark.parametrize("name", ["api_key", "key_variable"])
def test_a_key_in_the_file_is_refused_and_not_repeated(folders, name):
    with pytest.raises(UsageError, match=name) as caught:
        load(folders, f'[providers.a]\n{name} = "sk-fake-123"')
    assert "sk-fake" not in str(caught.value)


def test_oversized_and_overnested_files_are_refused(folders):
    with pytest.raises(UsageError, match="limit"):
        load(folders, "#" * 2_000_000)
    with pytest.raises(UsageError, match="nested"):
        load(folders, "model = " + "[" * 5000)
    with pytest.raises(UsageError, match="nested"):
        load(folders, "", "a" + ' . a."b"' * 100_000 + " = 1")
    with pytest.raises(UsageError, match="number is too long"):
        load(folders, project="team.max_depth = " + "1" * 5000)


def test_a_project_tightens(folders):
    config = load(
        folders,
        'sandbox.hidden = ["a"]\nmcp.db.repeatable = ["*"]',
        'sandbox.mode = "read-only"\nsandbox.hidden = ["b"]\nteam.max_depth = 1\n'
        "mcp.db.enabled = false",
    )
    assert (config.sandbox.mode, config.sandbox.hidden) == ("read-only", ("a", "b"))
    assert config.team.max_depth == 1
    assert (config.mcp["db"].enabled, config.mcp["db"].repeatable) == (False, ("*",))


def test_a_project_cannot_loosen(folders):
    project = 'sandbox.mode = "off"\nteam.max_depth = 99\nmcp.db.enabled = true'
    config = load(folders, "mcp.db.enabled = false", project)
    assert (config.sandbox, config.team) == (Config().sandbox, Config().team)
    assert not config.mcp["db"].enabled


@pytest.mark.parametrize(
    "setting",
    [
        'model = "openai:x"',
        'shell = "./mine"',
        'providers.openai.base_url = "http://example.org"',
        'sandbox.writable = ["~"]',
        'sandbox.domains = ["*"]',
        'sandbox.pass_env = ["GH_TOKEN"]',
        'sandbox.backend = "approvals"',
        'worktree.setup = "make"',
        'tools.modules = ["mine"]',
        'mcp.db.secrets = ["GH_TOKEN"]',
        "mcp.db.sandbox = false",
    ],
)
def test_a_project_names_nothing_that_runs_or_is_given_a_key(folders, setting):
    with pytest.raises(UsageError, match=r"config\.toml:2: .*only tighten"):
        load(folders, project="\n" + setting)


def test_the_repositorys_file_holds_in_its_subfolders(folders):
    load(folders, project='sandbox.mode = "read-only"')
    (folders.repository / "app").mkdir()
    assert load_config(folders.home, str(folders.repository / "app")).sandbox.mode == "read-only"


def test_a_repository_of_dotfiles_does_not_make_the_users_file_a_projects(folders):
    (folders.user / ".git").mkdir()
    load(folders, SAMPLE)
    assert load_config(folders.home, str(folders.user / "notes")).model == "ollama:qwen"
