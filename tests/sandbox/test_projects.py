"""Real toolchains under the default policy, with no prompt. Nothing is downloaded."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from sandbox.rig import Guest


def with_programs(host, *names):
    """Version managers keep their toolchains in the real home, which the session does not have."""
    for name in names:
        if not shutil.which(name):
            pytest.skip(f"{name} is not installed")
    managers = {"RUSTUP_HOME": "~/.rustup", "PYENV_ROOT": "~/.pyenv"}
    env = {name: os.environ.get(name, os.path.expanduser(at)) for name, at in managers.items()}
    return Guest(host, env=env)


def passes_until_broken(guest, command, source, broken):
    """Through `check` before anything is built, through `shell`, and through `check` again."""
    guest.run(command, tool="check")
    guest.run(command)
    guest.write({source: broken})
    text = guest.run(command, tool="check", code=None)
    assert not guest.machine.events(guest.id, "asked")
    return text


def test_pytest_with_a_virtual_environment_and_an_editable_install(guest):
    guest.write(
        {
            ".gitignore": ".venv/\n__pycache__/\n.pytest_cache/\n",
            "src/adder.py": "def add(a, b): return a + b\n",
            "test_add.py": "import adder\ndef test_add(tmp_path): assert adder.add(2, 3) == 5\n",
        }
    )
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", guest.root / ".venv"], check=True
    )
    # An editable install is a .pth file with an absolute path. The second line lends it pytest.
    (packages,) = guest.root.glob(".venv/lib/*/site-packages")
    lines = f"{guest.root / 'src'}\n{sysconfig.get_path('purelib')}\n"
    (packages / "adder.pth").write_text(lines, encoding="utf-8")
    command = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 .venv/bin/python -m pytest -q"
    broken = "def add(a, b): return a * b * 1\n"
    assert "assert 6 == 5" in passes_until_broken(guest, command, "src/adder.py", broken)


def test_npm_ci_and_node_test(host):
    guest = with_programs(host, "node", "npm")
    package = {"name": "app", "version": "1.0.0", "dependencies": {"adder": "file:adder"}}
    locked = {"": package, "adder": {"version": "1.0.0"}}
    locked["node_modules/adder"] = {"resolved": "adder", "link": True}
    guest.write(
        {
            ".gitignore": "node_modules/\n",
            "package.json": json.dumps(package),
            "package-lock.json": json.dumps({"lockfileVersion": 3, "packages": locked}),
            "adder/package.json": '{"name": "adder", "version": "1.0.0"}',
            "adder/index.js": "module.exports = (a, b) => a + b",
            "add.test.js": "require('assert').equal(require('adder')(2, 3), 5)",
        }
    )
    guest.run("npm ci")
    broken = "module.exports = (a, b) => a * b"
    assert "6 == 5" in passes_until_broken(guest, "node --test", "adder/index.js", broken)


def test_pnpm_keeps_its_store_in_the_projects_cache(host):
    guest = with_programs(host, "pnpm")
    guest.write(
        {
            ".gitignore": "node_modules/\n",
            "package.json": '{"dependencies": {"adder": "file:adder"}}',
            "adder/package.json": '{"name": "adder", "version": "1.0.0"}',
        }
    )
    guest.run("pnpm install --offline --config.update-notifier=false")
    assert host.home.work in guest.read("node_modules/.modules.yaml")


def test_cargo_test(host):
    guest = with_programs(host, "cargo")
    manifest = '[package]\nname = "adder"\nversion = "0.1.0"\nedition = "2021"\n'
    source = "#[test] fn adds() { assert_eq!(2 + 3, 5) }"
    guest.write({".gitignore": "target/\n", "Cargo.toml": manifest, "src/lib.rs": source})
    text = passes_until_broken(guest, "cargo test --lib", "src/lib.rs", source.replace("+", "*"))
    assert "1 failed" in text


def test_uv_run(host):
    guest = with_programs(host, "uv")
    project = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\n'
    guest.write({"pyproject.toml": project})
    command = f"uv run -q --python {sys.executable} python -c 'import sys; print(sys.prefix)'"
    for tool in ("shell", "check"):
        assert guest.run(command, tool=tool).startswith(str(guest.root / ".venv"))
