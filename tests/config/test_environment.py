import os
import shutil
import subprocess

import pytest

from outlast.environment import redactable, split_environment

SECRET_NAMES = """
OPENAI_API_KEY GH_TOKEN AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN PGPASSWORD MYSQL_PWD DB_PASS
STRIPE_KEY SENTRY_DSN npm_config__authToken AZURE_DEVOPS_PAT SLACK_WEBHOOK_URL OPENAI_API_KEY_2
GOOGLE_APPLICATION_CREDENTIALS OP_SESSION_work SSH_AUTH_SOCK DBUS_SESSION_BUS_ADDRESS TMUX
"""
ORDINARY_NAMES = """
PATH PWD OLDPWD HOME KEYTIMEOUT TOKENIZERS_PARALLELISM GIT_AUTHOR_NAME GIT_CONFIG_KEY_0 MAX_TOKENS
XAUTHORITY XDG_SESSION_ID PASSWORD_STORE_DIR PYTHON_KEYRING_BACKEND VIRTUAL_ENV GIT_ASKPASS
"""


@pytest.mark.parametrize("name", SECRET_NAMES.split())
def test_secret_names(name):
    assert split_environment({name: "x"}) == ({}, {name: "x"})


@pytest.mark.parametrize("name", ORDINARY_NAMES.split())
def test_ordinary_names(name):
    assert split_environment({name: "x"}) == ({name: "x"}, {})


@pytest.mark.parametrize(
    ("value", "is_secret"),
    [
        ("postgres://app:hunter2@db/app", True),
        ("redis://:hunter2@cache", True),
        ("Server=db;User=app;Password=hunter2;", True),
        ("https://example.org/feed?token=abc", True),
        ("ghp_" + "a1" * 18, True),
        ("-----BEGIN RSA PRIVATE KEY-----", True),
        ("postgres://app@db:5432/app", False),
        ("ssh://git@example.org:22/repo", False),
        ("http://localhost:4873/@scope", False),
        ("/opt/sk-learn-experiments-with-a-long-name/bin:/usr/bin", False),
    ],
)
def test_values_decide_whatever_the_name(value, is_secret):
    assert bool(split_environment({"SETTING": value})[1]) == is_secret


def test_a_switch_is_no_secret_but_a_short_key_is():
    env = {"DISABLE_AUTH": "1", "OPENAI_API_KEY": "1"}
    assert split_environment(env) == ({"DISABLE_AUTH": "1"}, {"OPENAI_API_KEY": "1"})


def test_a_configured_key_variable_is_secret():
    assert split_environment({"MY_LLM": "x"}, {"MY_LLM"}) == ({}, {"MY_LLM": "x"})


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_still_runs_when_one_of_its_settings_is_withheld(tmp_path):
    settings = {
        "GIT_CONFIG_COUNT": "2",
        "GIT_CONFIG_KEY_0": "http.extraheader",
        "GIT_CONFIG_VALUE_0": "Authorization: Basic c2VjcmV0c2VjcmV0",
        "GIT_CONFIG_KEY_1": "user.name",
        "GIT_CONFIG_VALUE_1": "kept",
    }
    public, _ = split_environment(os.environ | settings)
    listed = subprocess.check_output(["git", "config", "--list"], env=public, cwd=tmp_path)
    assert b"user.name=kept" in listed
    assert b"c2VjcmV0" not in listed


def test_only_distinctive_values_are_redacted(tmp_path):
    secrets = {
        "A_KEY": "sk-abc123456789\n",
        "DB": "postgres://app:Hunter2Hunter2@db/app",
        "PGPASSWORD": "postgres",
        "USE_TOKEN": "true",
        "APP_CREDENTIALS": str(tmp_path),
        "DBUS_SESSION_BUS_ADDRESS": "unix:path=/run/user/1000/bus",
    }
    assert redactable(secrets) == (secrets["DB"], "sk-abc123456789", "Hunter2Hunter2")
