"""`python -m outlast.host HOME`: stand for election, and serve if elected."""

import gc
import sys

from outlast.home import Home
from outlast.system import imports, locks


def main() -> None:
    home = Home(sys.argv[1])
    # Before any heavy import: of twenty hosts started at once, nineteen end here.
    if (lock := locks.acquire(home.host_lock)) is None:
        return
    imports.defer_libraries()
    gc.disable()  # imports make no garbage worth looking for
    from outlast.host.lifecycle import serve

    serve(home, lock)


try:
    main()
except OSError as error:
    sys.exit(f"The host cannot start: {error}")
