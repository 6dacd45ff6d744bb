"""What people bring with them from other agents, in tmux."""

import base64
import io
import json
import os
import sys

import pytest
from PIL import Image

MAIN_WITH_SHORT_TURNS = (
    "import outlast.chat.conversation as c, outlast.cli.main as m; c.LONG_TURN_S = 0; m.main()"
)


def echo(request):
    return f"Reply {request.step + 1} to {request.last.text.split()[0]}."


def test_skills_and_command_files_are_commands(place, open_window):
    skill = place.write(
        ".claude/skills/release/SKILL.md",
        "---\ndescription: Cut a release.\nargument-hint: [version]\n"
        "disable-model-invocation: true\n---\nTag $ARGUMENTS.\n",
    )
    place.write(".agents/skills/lore/SKILL.md", "---\nuser-invocable: false\n---\nOld tales.\n")
    place.write(".claude/commands/review.md", "Our own review.\n")
    place.write(".claude/commands/quit.md", "Never used.\n")
    model = place.model(echo)
    window = open_window(place)
    window.say("/skills")
    assert "lore" not in window.shows("/release [version]\n  Cut a release.")
    window.type("/rel")
    window.press("Tab")
    window.say("1.2")
    window.shows("Reply 1 to /release.")
    assert model.requests[0].task == (
        f'/release 1.2\n\n<attached name="instructions from {skill}">\nTag 1.2.\n</attached>'
    )
    assert "Cut a release" not in model.requests[0].system

    place.write(".claude/commands/later.md", "Written since.\n")
    for step, (name, words) in enumerate(
        (("review", "Our own review."), ("init", "Write AGENTS.md"), ("later", "Written since.")), 2
    ):
        window.say(f"/{name}")
        window.shows(f"Reply {step} to /{name}.")
        assert words in model.requests[-1].last.text

    place.write(".mcp.json", json.dumps({"mcpServers": {"db": {"command": "serve"}, "bad": {}}}))
    window.say("/mcp")
    window.shows("db  not yet trusted", "runs serve", "'bad'")
    window.say("/export")
    window.shows("outlast log NAME --markdown")
    window.press("C-c")
    window.say("/quit")
    window.shows("exit code 0")
    assert len(model.requests) == 4


def test_rewinding_copying_effort_and_picking_a_session(place, open_window):
    model = place.model(echo)
    program = [sys.executable, "-c", MAIN_WITH_SHORT_TURNS]
    window = open_window(place, "one thing", "--name", "asked", program=program)
    window.shows("Reply 1 to one.", "Worked for")
    window.say("/effort high")
    window.say("two things")
    window.shows("Reply 2 to two.")
    assert [each.json.get("reasoning_effort") for each in model.requests] == [None, "high"]
    window.say("/effort default")
    window.say("/copy")
    window.shows("asked to copy")
    copied = b"\x1b]52;c;" + base64.b64encode(b"Reply 2 to two.") + b"\x07"
    window.wait(lambda _: copied in window.recording.read_bytes())

    window.idle()
    window.press("Escape", "Escape")
    window.shows("❯ 2  two things", "1  one thing")
    window.press("Escape")
    window.has_draft("")
    window.say("/rewind 2")
    window.has_draft("two things")
    window.press("C-c")
    window.say("other things")
    window.shows("Reply 2 to other.")
    assert [each.text for each in model.requests[-1].messages] == [
        "one thing",
        "Reply 1 to one.",
        "other things",
    ]
    assert place.info("asked")["answer"] == "Reply 2 to two."

    picker = open_window(place, "-r", ready="❯ asked-fork")
    picker.press("Down", "Enter")
    picker.shows("Session asked,", "Reply 2 to two.")
    picker.say("/rewind 1")
    picker.has_draft("one thing")
    picker.press("Enter")
    assert model.wait_for_requests(4).step == 0


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere it would read the real clipboard.")
def test_an_image_is_pasted_from_the_clipboard_and_scaled_down(place, open_window):
    place.write("bin/xclip", "#!/bin/sh\ncat shot.png || ! echo 'It is not available' >&2\n").chmod(
        0o755
    )
    model = place.model(echo)
    path = f"{place.project / 'bin'}{os.pathsep}{place.env['PATH']}"
    window = open_window(place, env={"PATH": path, "DISPLAY": ":none"})
    window.press("C-v")
    window.shows("The clipboard holds no image")
    Image.new("RGB", (4_000, 1_000), "red").save(place.project / "shot.png")
    window.type("see")
    window.press("C-v")
    window.has_draft("see [Image 1]")
    window.press("Enter")
    window.shows("attached 1 image", "Reply 1")
    (image,) = model.requests[0].images
    assert Image.open(io.BytesIO(base64.b64decode(image.base64))).size == (2_000, 500)
