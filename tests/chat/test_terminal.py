"""What reaches the terminal: hostile text, colour, and narrow windows."""

import re

from outlast.testing import call, reply, stall

HOSTILE = (
    "A\x1b]0;title\x07B\x1b]52;c;Y2xpcA==\x07C\x1b[?1049hD\x1b[2JE\x1bcF\x9b2JG\x1bP+q\x1b\\H"
    "\x01\x1b[5m\x02I\u202eJ"
)
# Moving, erasing and styling, the cursor's visibility, wrapping, bracketed paste and key mode.
OURS = re.compile(rb"\x1b\[(?:\d*[ABCD]|[JK]|[0-9;]*m|\?(?:1|7|12|25|2004)[hl])")
TABLE = "| Name | Kind | Size | Note |\n|-|-|-|-|\n| parser.py | module | 12345 | unbreakableword |"


def test_no_text_from_a_model_file_or_command_drives_the_terminal(place, open_window):
    place.write("evil.txt", HOSTILE)
    place.write("name\x1b]0;title\x07.txt", "")
    links = "[label](https://example.org/x) ![alt](file:///y) &#27;[2J &#x202e; <b>tag</b> [red]x"
    place.model(
        [
            [
                f"{HOSTILE}\n\n{links}\n\n```\x1b[2J\n{HOSTILE}\n```",
                call("shell", command="cat evil.txt; sleep 0.3"),
                call("write", path="out.txt", content=HOSTILE),
                call(f"tool{HOSTILE[:12]}", path=HOSTILE),
                call("send", to="user", text=HOSTILE),
                call("shell", command="true", grant=str(place.user), reason=HOSTILE),
            ],
            reply(f"{HOSTILE} The end.", pace_s=0.01, chunk_chars=3),
        ]
    )
    window = open_window(place, "chat", "go")
    window.read_question("Allow access")
    window.say("n")
    window.shows("The end.", "label (https://example.org/x)", "<b>tag</b> [red]x", "ABCDE")
    window.say("!cat evil.txt")
    window.shows("● ! cat evil.txt\n  └ ABCDE")
    window.say("/diff")
    window.shows("1 file changed")
    window.paste(HOSTILE.replace("\u202e", ""))
    window.type(" @name")
    window.shows("@name")
    rest = OURS.sub(b"", window.recording.read_bytes()).decode(errors="replace")
    assert not re.search("[\x00-\x06\x0e-\x1f\x80-\x9f\u202e]", rest)
    assert window.tmux("display-message", "-p", "#{pane_title}").strip() != "title"


def colours(window):
    codes = re.findall(rb"\x1b\[([0-9;]*)m", window.recording.read_bytes())
    return {int(code) for found in codes for code in found.split(b";") if code and int(code) >= 30}


def test_diffs_are_coloured_unless_no_color_is_set(place, open_window):
    place.write("a.txt", "old\n")
    edit = call("edit", path="a.txt", old="old", new="new")
    place.model([call("read", path="a.txt"), edit, "```python\nimport os\n```\nEdited."])
    coloured = open_window(place, "chat", "edit")
    coloured.shows("Edited.")
    assert {31, 32} <= colours(coloured)
    plain = open_window(place, "-c", env={"NO_COLOR": "1"})
    plain.shows("1 - old", "1 + new", "Edited.")
    assert colours(plain) == set()


def test_a_narrow_window_loses_nothing_and_resizing_leaves_nothing_behind(place, open_window):
    filler = "".join(f"Paragraph {n}.\n\n" for n in range(12))
    place.model([f"{TABLE}\n\n{filler}", stall("The live tail of a reply that is still coming")])
    window = open_window(place, "chat", "--sandbox", "off", "show", size=(24, 30))
    window.shows("Paragraph 11.")
    text = window.idle()
    assert all(word in text for word in ("parser.py", "12345", "unbreakableword"))
    assert "no sandbox" in text.splitlines()[-1]

    window.say("more")
    window.shows("coming")
    window.type("a draft")
    for columns in (90, 37, 60, 20):
        window.tmux("resize-window", "-x", columns, "-y", 30)
        rule = f"\n{'─' * (columns - 1)}\n"
        window.shows(f"\n{rule}› a draft{rule}")
    text = window.text()
    for once in ("The live tail", "Working", "Paragraph 11."):
        assert text.count(once) == 1, text
    assert text.count("─") == 2 * 19
