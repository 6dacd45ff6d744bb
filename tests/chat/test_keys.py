"""Typing, pasting and answering, in tmux."""

import signal
import threading
from pathlib import Path

import psutil
from support.machine import wait_for

from outlast.testing import call, stall

PNG = b"\x89PNG\r\n\x1a\n" + bytes(40)


def echo(request):
    return f"Reply {request.step + 1}."


def test_lines_pastes_files_images_and_history(place, open_window):
    place.write("src/deep/parser notes.md", b"\xef\xbb\xbfthe notes\r\n")
    place.write("ignored/parser.log", "")
    place.write(".gitignore", "ignored/\n")
    image = place.write("shot one.png", PNG)
    model = place.model(echo)
    window = open_window(place)

    window.type("one")
    window.press("C-j")
    window.say("two\\")
    window.paste("three\nfour")
    window.type(" see @pars")
    assert "parser.log" not in window.shows("❯ src/deep/parser notes.md")
    window.press("Enter")
    window.paste(str(image).replace(" ", "\\ "))
    window.paste("".join(f"log line {n} @.gitignore\n" for n in range(500)))
    window.shows("[Paste 1: 500 lines]")
    assert model.requests == []
    window.press("Enter")
    window.shows("Reply 1.", "attached src/deep/parser notes.md, 1 image")
    (message,) = model.requests[0].messages
    assert message.text.startswith("one\ntwo\nthree\nfour see @")
    assert "log line 499" in message.text
    assert message.text.endswith(
        '<attached name="src/deep/parser notes.md">\nthe notes\n</attached>'
    )
    assert message.text.count("<attached") == 1  # a paste attaches nothing
    assert len(message.images) == 1

    place.write("blob.bin", b"\0\1\2")
    window.say("read @blob.bin")
    window.shows("blob.bin is not UTF-8 text")
    window.has_draft("read @blob.bin")
    window.press("C-c")
    window.say("!echo from-$((40 + 2))")
    window.shows("from-42")
    window.idle()
    window.say(f"my key is {model.key}")
    window.shows("Reply 2.")
    assert "from-42" in model.requests[1].last.text
    window.press("C-c", "C-c")
    window.shows("exit code 0")

    later = open_window(place)
    later.press("Up")
    later.has_draft("!echo from-$((40 + 2))")  # the key was not kept
    later.press("C-c", "C-r")
    later.type("BLOB")
    later.press("Enter")
    later.has_draft("read @blob.bin")


def test_only_a_typed_mark_starts_a_command(place, open_window):
    model = place.model(echo)
    window = open_window(place)
    long = "! Undefined control sequence.\n" + "touch ran\n" * 20
    for step, text in enumerate(("![img](a.png); touch ran", "/new\nold", long), 1):
        window.paste(text)
        window.press("Enter")
        window.shows(f"Reply {step}.")
        assert model.requests[-1].last.text == text.strip()
    window.press("Up", "Enter")
    window.shows("Reply 4.")
    window.idle()
    window.say("/rewind 1")
    window.has_draft(" ![img](a.png); touch ran")
    window.press("C-c")
    window.type("!")
    window.paste("echo from-$((40 + 2))")
    window.press("Enter")
    window.shows("from-42")
    window.paste("/help")
    window.press("Enter")
    window.shows("commands and keys")
    assert not (place.project / "ran").exists()


def test_a_long_paste_is_whole_in_a_command_and_in_another_window(place, open_window):
    model = place.model(echo)
    sent, unsent, other = ("".join(f"{w} line {n:020}\n" for n in range(3000)) for w in "abc")
    window = open_window(place)
    window.type("see ")
    window.paste(sent)
    window.press("Enter")
    window.shows("Reply 1.")
    window.type("/compact ")
    window.paste("".join(f"KEEP {n}\n" for n in range(14)))
    window.press("Enter")
    window.shows("Earlier messages were summarized")
    assert b"KEEP 13" in model.requests[-1].body
    for draft in (sent + model.key, unsent):
        window.paste(draft)
        window.press("C-c")
    window.press("C-d")
    window.shows("exit code 0")

    later = open_window(place)
    later.press("Up")
    later.paste(other)
    later.press("Enter")
    later.shows("Reply 1.")
    assert model.requests[-1].last.text == (unsent + other).strip()
    later.press("C-r")
    later.say("see")
    later.press("Enter")
    later.shows("Reply 2.")
    assert model.requests[-1].last.text == f"see {sent}".strip()
    kept = Path(place.home.path).glob("chat-history*/*")
    assert not any(model.key.encode() in path.read_bytes() for path in kept)


def test_a_draft_outlives_a_refusal_and_a_closed_window(place, open_window):
    place.write("blob.bin", b"\0\1\2")
    place.model(echo)
    window = open_window(place)
    window.say("/plan around @blob.bin")
    window.shows("blob.bin is not UTF-8 text")
    window.has_draft("/plan around @blob.bin")
    window.type(" and more")
    window.has_draft("/plan around @blob.bin and more")
    shell = psutil.Process(int(window.tmux("display-message", "-p", "#{pane_pid}")))
    (chat,) = shell.children()
    chat.send_signal(signal.SIGHUP)
    window.shows("exit code")
    later = open_window(place)
    later.press("Up")
    later.has_draft("/plan around @blob.bin and more")


def test_escape_interrupts_a_reply_and_a_command(place, open_window):
    command = place.gated_command()
    place.model(
        lambda request: (
            call("shell", command=command)
            if request.last.text == "run it"
            else stall("Thinking aloud")
        )
    )
    window = open_window(place, "chat", "--name", "escaped", "talk")
    window.shows("Thinking aloud")
    window.type("kept")
    window.press("Escape")
    assert window.shows("Interrupted.").count("Thinking aloud") == 1
    window.has_draft("kept")
    window.press("C-c")
    window.say("run it")
    window.shows("began effect")
    window.press("Escape")
    window.shows("it was ended before it finished")
    assert place.wait_state("escaped", "idle")["outcome"] == "interrupted"


def test_keys_meant_for_the_draft_approve_nothing(place, open_window):
    outside = place.folder / "outside"
    outside.mkdir()
    typing = threading.Event()

    def script(request):
        if request.last.role == "tool":
            return "Over."
        typing.wait()
        return call("shell", command="echo ran > ran.txt", grant=str(outside))

    place.model(script)
    window = open_window(place, "chat", "--name", "asking", "go")
    window.type("y")
    window.has_draft("y")
    typing.set()
    window.read_question("Allow access to this path?")
    window.shows("For: shell echo ran > ran.txt")
    window.press("Down", "Tab", "Enter", "Enter", "Enter")
    window.shows("queued: y")
    window.paste("always")
    window.press("Enter")
    window.say("yes, but wait")
    window.shows("queued: always", "queued: yes, but wait", "Allow access to this path?")
    assert place.events("asking", "decided") == []

    window.type("my draft")
    place.outlast("deny", "asking")  # elsewhere, which takes the question away
    window.shows("Denied path")
    wait_for(lambda: len(place.events("asking", "asked")) == 2)
    assert place.read("ran.txt") == ""
    window.read_question("Allow access to this path?")
    window.press("C-t", "Down", "Enter")
    assert "Allow access" not in window.shows("Over.")
    window.has_draft("my draft")
    assert place.read("ran.txt") == "ran\n"
