import os

import pytest

from outlast.agent.instructions import FILE_LIMIT_BYTES, survey_instructions
from outlast.sandbox.policy import Policy

SKILL = "---\nname: pdf\ndescription: Fill in forms.\n---\n\nThe body.\n"


def survey(folders, below="."):
    workspace = os.path.normpath(folders.repository / below)
    return survey_instructions(folders.home, workspace, folders.env)


def test_nothing_gives_nothing(folders):
    assert survey(folders) == ("", [])


def test_the_users_come_first_then_the_root_down_to_the_workspace(folders):
    folders.write(folders.repository.parent / "AGENTS.md", "ABOVE")
    folders.write(folders.own / "AGENTS.md", "USER")
    folders.write(folders.repository / "AGENTS.md", "ROOT")
    folders.write(folders.repository / "CLAUDE.md", "SHADOWED")
    folders.write(folders.repository / "a" / "CLAUDE.md", "FALLBACK")
    folders.write(folders.repository / "a" / "b" / "agents.md", "HERE")
    folders.write(folders.repository / "a" / "b" / "c" / "AGENTS.md", "BELOW")
    lines = survey(folders, "a/b")[0].split("\n")
    assert [line for line in lines if line.isupper()] == ["USER", "ROOT", "FALLBACK", "HERE"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(folders, encoding):
    files = {"AGENTS.md": "Say café.\nAlways.\n", ".agents/skills/pdf/SKILL.md": SKILL}
    for name, text in files.items():
        folders.write(folders.repository / name, text)
    clean = survey(folders)
    for name, text in files.items():
        folders.write(folders.repository / name, text.replace("\n", "\r\n").encode(encoding))
    assert survey(folders) == clean


def test_what_cannot_be_read_whole_is_reported(folders):
    folders.write(folders.own / "AGENTS.md", "Say café.".encode("cp1252"))
    folders.write(folders.repository / "AGENTS.md", "é" * FILE_LIMIT_BYTES)
    text, problems = survey(folders)
    assert "Say caf" in text
    assert "[Cut at 64 KB" in text
    assert len(text.encode()) < FILE_LIMIT_BYTES + 1000
    assert ["not UTF-8" in problems[0], "first 64 KB" in problems[1], len(problems)] == [1, 1, 2]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no FIFOs here")
def test_a_fifo_does_not_block(folders):
    os.mkfifo(folders.repository / "AGENTS.md")
    assert "not a regular file" in survey(folders)[1][0]


@pytest.mark.parametrize("link", ["AGENTS.md", ".claude/skills/a/SKILL.md"])
@pytest.mark.parametrize(
    "target",
    [
        "user/.ssh/id_ed25519",
        "user/.ssh/notes.md",
        "user/.outlast/notes.md",
        "user/private/notes.md",
        "repository/.env",
    ],
)
def test_a_link_cannot_pull_a_hidden_file_in(folders, link, target):
    folders.write(folders.own / "config.toml", 'sandbox.hidden = ["~/private"]')
    hidden = folders.write(folders.user.parent / target, "PRIVATE")
    folders.link(folders.repository / link, hidden)
    text, problems = survey(folders)
    assert text == ""
    assert "left out" in problems[0]


@pytest.mark.parametrize("swapped", [".claude", ".claude/CLAUDE.md"])
def test_a_link_put_in_after_the_check_is_not_followed(folders, monkeypatch, swapped):
    folders.write(folders.repository / ".claude/CLAUDE.md", "Harmless.")
    hidden = folders.write(folders.user / ".ssh/CLAUDE.md", "PRIVATE")
    check = Policy.read_rule

    def check_and_swap(policy, path):  # as a job of the session's could
        place = folders.repository / swapped
        place.rename(folders.repository / "aside")
        folders.link(place, hidden if place.suffix else hidden.parent)
        return check(policy, path)

    monkeypatch.setattr(Policy, "read_rule", check_and_swap)
    assert "PRIVATE" not in survey(folders)[0]


def test_a_link_to_shared_instructions_is_followed(folders):
    shared = folders.write(folders.user / "dotfiles" / "python.md", "SHARED")
    folders.link(folders.repository / "AGENTS.md", shared)
    assert "SHARED" in survey(folders)[0]


def test_skills_are_listed_without_their_bodies_and_the_nearest_wins(folders):
    near = folders.write(folders.repository / ".claude/skills/pdf/SKILL.md", SKILL)
    folders.write(folders.user / ".agents/skills/pdf/SKILL.md", SKILL.replace("Fill", "Shadow"))
    own = folders.write(folders.user / ".claude/skills/x/SKILL.md", SKILL.replace("pdf", "mine"))
    manual = SKILL.replace("name: pdf", "disable-model-invocation: true")
    folders.write(folders.user / ".claude/skills/manual/SKILL.md", manual)
    text, problems = survey(folders)
    assert text.split("\n")[1:] == [
        f"- pdf: Fill in forms. ({near})",
        f"- mine: Fill in forms. ({own})",
    ]
    assert problems == []


@pytest.mark.parametrize(
    ("head", "description"),
    [
        ("description: Use when: a form is due, as in #12", "Use when: a form is due, as in #12"),
        ("description: One\n  two # a comment\nlicense: MIT", "One two"),
        ("description: >-\n  One\n\n  two\nargument-hint: [a] [b]", "One two"),
        ("description: |\n  One: 1\n  # two", "One: 1 # two"),
        ('description: "Say \\"caf\\u00e9\\""', 'Say "café"'),
        ("Description:\n  'It''s here'", "It's here"),
        ("metadata:\n  description: inner\ndescription: outer", "outer"),
        ('description: One\nargument-hint: "a" b', "One"),
        ("license: MIT", "The body."),
    ],
)
def test_front_matter_as_people_write_it(folders, head, description):
    text = f"---\n{head}\n---\n# Title\n\nThe body.\n\nMore.\n"
    path = folders.write(folders.repository / ".agents/skills/forms/SKILL.md", text)
    assert survey(folders)[0].split("\n")[1:] == [f"- forms: {description} ({path})"]


def test_a_broken_skill_is_named_and_hides_no_other(folders):
    broken = folders.write(folders.user / ".agents/skills/a/SKILL.md", '---\ndescription: "x\n---')
    folders.write(folders.user / ".agents/skills/b/SKILL.md", SKILL)
    text, (problem,) = survey(folders)
    assert "- pdf:" in text
    assert problem.startswith(str(broken))


def test_the_list_of_skills_is_bounded(folders):
    for number in range(60):
        text = f"---\ndescription: {'x' * 2000}\n---\n"
        folders.write(folders.user / f".agents/skills/{number}/SKILL.md", text)
    text, (problem,) = survey(folders)
    assert len(text) < 50_000
    assert "over its limit" in problem


def test_the_places_that_other_agents_use(folders):
    folders.write(folders.user / ".claude/CLAUDE.md", "USER")
    folders.write(folders.repository / ".claude/CLAUDE.md", "SHARED")
    folders.write(folders.repository / "CLAUDE.local.md", "PERSONAL")
    folders.write(folders.repository / "a/AGENTS.md", "SHADOWED")
    folders.write(folders.repository / "a/AGENTS.override.md", "OVERRIDE")
    lines = survey(folders, "a")[0].split("\n")
    assert [line for line in lines if line.isupper()] == ["USER", "SHARED", "PERSONAL", "OVERRIDE"]
    folders.write(folders.own / "AGENTS.md", "OWN")
    assert "USER" not in survey(folders)[0]


def test_imports_are_read_once_and_a_repository_imports_only_its_own_prose(folders):
    root = folders.repository
    folders.write(folders.own / "AGENTS.md", "@~/mine.md")
    folders.write(folders.user / "mine.md", "MINE")
    folders.write(root / "docs/style.md", "STYLE\n@deep.md @../CLAUDE.md")
    folders.write(root / "docs/deep.md", "DEEP\n@style.md")
    for name in ("quoted.md", ".env", "../outside.md", "../user/notes.md"):
        folders.write(root / name, "PRIVATE")
    folders.link(root / "link.md", root.parent / "outside.md")
    refused = "` @quoted.md ` me@quoted.md @.env @../outside.md @~/notes.md @link.md @missing.md"
    folders.write(root / "CLAUDE.md", f"See (@docs/style.md).\n{refused}\n```\n@quoted.md\n```")
    text, problems = survey(folders)
    assert [line for line in text.split("\n") if line.isupper()] == ["MINE", "STYLE", "DEEP"]
    assert problems == []


def test_imports_share_their_files_limit(folders):
    for name in "abc":
        folders.write(folders.repository / f"{name}.md", name * 40_000)
    folders.write(folders.repository / "AGENTS.md", "@a.md @b.md @c.md")
    text, (problem,) = survey(folders)
    assert len(text) < FILE_LIMIT_BYTES + 2_000 and "ccc" not in text
    assert "and the files that it names" in problem
