"""`term`."""

import argparse
import os
import sys

from outlast.cli import options
from outlast.client.terminals import Attachment, Terminals
from outlast.display import inert, one_line
from outlast.errors import UsageError
from outlast.home import Home
from outlast.process.console import lendable, open_console

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from outlast.process.console import Console
    from outlast.process.wire import Header

# Ctrl-\, also as terminals spell it once a program has asked for richer keys.
_DETACH_KEYS = ("\x1c", "\x1b[27;5;92~", "\x1b[92;5u")
# Undoes what a program may have set: its screen, scrolling region, mouse, keys and colours.
_RESTORE = (
    b"\x18\x1b7\x1b[r\x1b8\x1b[m\x1b(B\x0f\x1b[4l\x1b[?7h\x1b[?25h\x1b[0 q\x1b[?1l\x1b>\x1b[>4m"
    b"\x1b[=0;1u\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l\x1b[?2026l"
)
_LEAVE_FULL_SCREEN = b"\x1b[?1049l"


def define_term(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION")
    parser.set_defaults(act=_list, all=False, json=False)

    def add(
        name: str, act: Callable[[argparse.Namespace], int], text: str
    ) -> argparse.ArgumentParser:
        action = actions.add_parser(
            name, help=text, description=text, formatter_class=parser.formatter_class
        )
        action.set_defaults(act=act)
        if name not in ("new", "ls", "attach"):
            action.add_argument("id", metavar="T", help="a terminal's id, or the start of it")
        return action

    new = add("new", _new, "open a terminal, with a shell or a command, and attach to it")
    new.add_argument("-d", "--detach", action="store_true", help="print its id instead")
    options.add_place(new)
    new.add_argument("argv", nargs=argparse.REMAINDER, metavar="-- CMD...")
    listing = add("ls", _list, "list terminals, the agents' included")
    listing.add_argument("-a", "--all", action="store_true", help="with those that ended lately")
    options.add_json(listing)
    attach = add("attach", _attach, "watch a terminal and type in it; Ctrl-\\ detaches")
    attach.add_argument("id", nargs="?", metavar="T", help="without it, the only one running")
    send = add("send", _send, "type a line and Enter")
    send.usage = "%(prog)s [-h] [-n] [-k KEY] T [LINE ...]"
    # "*" would match nothing in `send T -n LINE`, and leave LINE over.
    send.add_argument(
        "line", nargs="+", default=[], metavar="LINE", help="without it, read standard input"
    ).required = False
    send.add_argument("-n", "--no-enter", action="store_true", help="do not press Enter")
    send.add_argument("-k", "--key", action="append", help="press this key instead of Enter")
    read = add("read", _read, "print the screen")
    read.add_argument("--scrollback", action="store_true", help="with the lines above it")
    options.add_json(read)
    resize = add("resize", _resize, "change the size")
    resize.add_argument("columns", type=int, metavar="COLS")
    resize.add_argument("rows", type=int, metavar="ROWS")
    add("kill", _kill, "hang up, then end everything that it started")


def run_term(args: argparse.Namespace) -> int:
    """Terminals that run in the sandbox, and outlive their window and the host.

    outlast term new -- vim notes.txt
    outlast term new --detach -- python
    outlast term send T "print(6 * 7)" && outlast term read T
    outlast term send T --key Ctrl-C
    """
    return int(args.act(args))


def _new(args: argparse.Namespace) -> int:
    argv = args.argv[1:] if args.argv[:1] == ["--"] else args.argv
    console = None if args.detach else _console("Pass --detach to open one without attaching.")
    columns, rows = console.size() if console else (120, 40)
    terminal_id = Terminals().open(
        argv, folder=options.folder(args.folder), columns=columns, rows=rows, sandbox=args.sandbox
    )
    if console is None:
        print(terminal_id)
        return 0
    return _join(console, terminal_id)


def _list(args: argparse.Namespace) -> int:
    terminals = [each for each in Terminals().list() if args.all or each["running"]]
    if args.json:
        options.print_json(terminals)
    elif not terminals:
        print("No terminals. `outlast term new` opens one.")
    else:
        width = max(len(each["id"]) for each in terminals)
        print(f"{'ID':<{width}}  {'STATE':<17}  {'SIZE':<7}  VIEWERS  COMMAND")
        for each in terminals:
            size, place = f"{each['columns']}x{each['rows']}", one_line(each["cwd"], 200)
            print(
                f"{each['id']:<{width}}  {_state(each):<17}  {size:<7}  {each['viewers']:>7}  "
                f"{one_line(each['command'], 60)}  ({place})"
            )
    return 0


def _state(terminal: Header) -> str:
    if terminal["running"]:
        return "waiting for input" if terminal["hides_input"] else "running"
    return _ending(terminal["exit"])


def _ending(record: Header | None) -> str:
    if record is None:
        return "lost"
    return "closed" if record.get("ended") else f"exited with {_exit_code(record)}"


def _exit_code(record: Header | None) -> int:
    if record is None or record.get("start_error"):
        return 1
    return int(128 + record["signal"] if record.get("signal") else record["code"])


def _send(args: argparse.Namespace) -> int:
    text = " ".join(args.line)
    if not args.line and not args.key:
        text = _line_from_input()
    Terminals().send(args.id, text, args.key or ([] if args.no_enter else ["Enter"]))
    return 0


def _line_from_input() -> str:
    """The way to send a password, since other users can see a command's arguments."""
    import getpass

    from outlast.config.text import decode

    if sys.stdin.isatty():
        return getpass.getpass("Line to type (not shown): ")
    text = decode(options.piped_input(insist=True) or b"", "replace")
    return text.removesuffix("\n").removesuffix("\r")


def _read(args: argparse.Namespace) -> int:
    # A moment's quiet, so that `send` and then `read` shows the answer.
    screen = Terminals().read(args.id, quiet_s=0.05, timeout_s=0.3, counts_past=True)
    if args.json:
        options.print_json(screen)
        return 0
    print(inert("\n".join([*(screen["scrollback"] if args.scrollback else ()), screen["text"]])))
    if not screen["running"] or screen["hides_input"]:
        print(f"[{_state(screen)}]", file=sys.stderr)
    return 0


def _resize(args: argparse.Namespace) -> int:
    Terminals().resize(args.id, args.columns, args.rows)
    return 0


def _kill(args: argparse.Namespace) -> int:
    Terminals().kill(args.id)
    return 0


def _attach(args: argparse.Namespace) -> int:
    console = _console("`outlast term read` and `send` work without one.")
    return _join(console, args.id or _only_terminal())


def _only_terminal() -> str:
    running: list[str] = [each["id"] for each in Terminals().list() if each["running"]]
    if not running:
        raise UsageError("No terminal is running. `outlast term new` opens one.")
    if len(running) > 1:
        raise UsageError(f"Name one of {', '.join(running)}. `outlast term ls` describes them.")
    return running[0]


def _console(way_on: str) -> Console:
    try:
        return open_console()
    except OSError:
        raise UsageError(f"Attaching needs a terminal on input and output. {way_on}") from None


def _join(console: Console, terminal_id: str) -> int:
    attachment = _relay(console, terminal_id)
    if not os.isatty(1):  # the window was closed
        return 0
    if attachment.has_ended:
        print(f"[{attachment.id} {_ending(attachment.exit)}]")
        return _exit_code(attachment.exit)
    print(f"[detached; `outlast term attach {attachment.id}` returns]")
    return 0


def _relay(console: Console, terminal_id: str) -> Attachment:
    import contextlib
    import threading

    def show_output() -> None:
        with contextlib.suppress(OSError):
            while data := attachment.receive():
                console.write(data)
        console.interrupt()

    columns, rows = console.size()
    request = {"id": terminal_id, "columns": columns, "rows": rows, "detach_keys": _DETACH_KEYS}
    joined: list[Attachment] = []
    loan = lendable(console)
    with contextlib.ExitStack() as undo:
        console.enter(lambda: joined[0].resize(*console.size()) if joined else None)
        undo.callback(console.leave)
        attachment = Attachment(Home(), {**request, "device": loan and loan.device()})
        joined.append(attachment)
        if loan and attachment.description["borrowed"]:
            loan.stop_reading()
        output = threading.Thread(target=show_output)
        output.start()
        try:
            while typed := console.read():
                attachment.send(typed)
        finally:
            attachment.close()
            output.join()
            with contextlib.suppress(OSError):
                console.write(_LEAVE_FULL_SCREEN * attachment.is_full_screen + _RESTORE + b"\r\n")
    return attachment
