"""`python -m outlast.doctor.trial ROLE`: the other process in doctor's probes.

No role lives longer than a minute, whatever becomes of the doctor.
"""

import os
import sys
import threading

LIFETIME_S = 60


def serve(folder: str) -> None:
    """Holds a lock, and tells each connection its capsule and whether it is detached."""
    import asyncio

    from outlast.system import daemon, locks, transport

    greeting = daemon.read_capsule() + (b" tied" if daemon.is_tied_to_parent() else b" detached")
    locks.acquire(os.path.join(folder, "lock"))

    async def listen() -> None:
        def greeter() -> asyncio.Protocol:
            reader = asyncio.StreamReader()
            return asyncio.StreamReaderProtocol(reader, lambda _, writer: greet(writer))

        def greet(writer: asyncio.StreamWriter) -> None:
            writer.write(greeting)
            writer.close()

        await transport.serve(transport.address(folder, "trial"), greeter)
        await asyncio.Future()

    asyncio.run(listen())


def escape() -> None:
    """Leaves behind a process with no parent, a session of its own and next to no environment."""
    import subprocess

    env = {name: os.environ[name] for name in ("SYSTEMROOT", "LD_LIBRARY_PATH") & os.environ.keys()}
    argv = [sys.executable, "-IS", "-c", f"import time; time.sleep({LIFETIME_S})"]
    print(subprocess.Popen(argv, env=env, start_new_session=True).pid)


def converse() -> None:
    """On a terminal: reads a line, then one raw key, and says how wide the terminal is by then."""
    from outlast.process.console import open_console

    print(f"line={input('ready>')};", flush=True)
    console = open_console()
    console.enter(lambda: None)
    console.write(b"raw>")
    key = console.read()
    console.write(b"key=%s; columns=%d;" % (key, console.size()[0]))
    console.leave()


if __name__ == "__main__":
    expiry = threading.Timer(LIFETIME_S, os._exit, [1])
    expiry.daemon = True
    expiry.start()
    globals()[sys.argv[1]](*sys.argv[2:])
