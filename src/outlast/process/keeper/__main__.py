"""python -m outlast.process.keeper HOME"""

import gc
import os
import sys

from outlast.home import Home
from outlast.system import disk, locks


def main() -> None:
    home = Home(sys.argv[1])
    lock = locks.acquire(home.keeper_lock)
    if lock is None:
        return
    disk.make_private_folder(home.spools)
    disk.sync_folder(home.path)
    # asyncio does without TLS if it cannot import it, and is 3 MB smaller.
    sys.modules["ssl"] = None  # type: ignore[assignment]
    gc.disable()  # imports make little garbage
    from outlast.process.keeper.server import keep
    from outlast.process.trees import new_keeper_loop

    gc.freeze()
    gc.enable()
    new_keeper_loop().run_until_complete(keep(home))
    lock.release()
    os._exit(0)  # a loop that is being closed complains if a wrapper exits just then


try:
    main()
except OSError as error:  # such as a full disk; the host tries again
    sys.exit(f"The keeper cannot start: {error}")
