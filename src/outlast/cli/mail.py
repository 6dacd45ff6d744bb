"""`send` and `mail`."""

import argparse

from outlast.cli import options
from outlast.client.connection import Connection, environment
from outlast.client.turns import offer_keys
from outlast.display import inert, one_line, way_on


def define_send(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    parser.add_argument("text", nargs="*", metavar="TEXT", help="joined by what is piped in")
    parser.add_argument("--wait", action="store_true", help="follow the turn, as `run` does")
    parser.add_argument("--id", help="send once, however often this is run with the same id")
    options.add_json(parser)


def run_send(args: argparse.Namespace) -> int:
    """Send a session a message. One at work reads it before its next step; an idle one wakes.

    outlast send docs "leave the changelog alone"
    """
    text = options.text_with_input(args.text)
    request_id = args.id and f"send:{args.id}"
    with Connection() as connection:
        sent = connection.call(
            "mail.send", request_id=request_id, session=args.session, text=text, env=environment()
        )
        if args.wait:
            from outlast.cli.progress import Progress

            return Progress(connection, as_json=args.json).follow_message(sent)
        info = offer_keys(connection, sent["session"]["id"])
    if args.json:
        options.print_json(info | {"message": sent["message"]})
    elif info["needs_key"]:
        print(f"Queued. {way_on(info)}")
    elif info["state"] in ("working", "waiting", "idle"):
        print(f"Queued for {info['name']}.")
    else:
        print(f"Queued for {info['name']}, which is {info['state']}, and reads it when it goes on.")
    return 0


def define_mail(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session", nargs="?", metavar="S", help="list what it was sent instead")
    options.add_json(parser)


def run_mail(args: argparse.Namespace) -> int:
    """Read what sessions have written to you, which marks it read.

    outlast mail
    outlast mail docs    # what docs was sent: each queued, delivered or answered
    """
    with Connection() as connection:
        if args.session:
            found = connection.call("mail.list", session=args.session)
            lines = [f"{m['state']:<9}  {m['from']}: {one_line(m['text'])}" for m in found]
            senders = []
        else:
            senders = [info for info in connection.call("sessions.list") if info["unread"]]
            found = [each | {"from": info["name"]} for info in senders for each in info["unread"]]
            lines = [f"{each['from']}> {inert(each['text'])}" for each in found]
        if args.json:
            options.print_json(found)
        else:
            print("\n".join(lines) or "No mail.", flush=True)
        for info in senders:
            connection.call("mail.dismiss", session=info["id"], through=info["seq"])
    return 0
