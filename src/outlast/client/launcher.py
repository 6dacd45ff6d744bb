"""`python -m outlast.client.launcher HOME`: start a host, and leave as soon as it listens.

Editors and agents end every descendant of a program that they ran. With this process gone from
between them, the host is no descendant of its first client.
"""

import os
import sys
import time

from outlast.client.hosting import START_TIMEOUT_S
from outlast.home import Home
from outlast.system import daemon, imports, transport


def main() -> int:
    """Above 0 if the host failed."""
    imports.defer_libraries()
    home, deadline = Home(sys.argv[1]), time.monotonic() + START_TIMEOUT_S
    host = daemon.launch("outlast.host", [home.path], log_path=home.host_log, env=os.environ)
    address = transport.address(home.path, "host")
    while (code := host.poll()) is None and time.monotonic() < deadline:
        try:
            transport.connect(address).close()
            break
        except OSError:
            time.sleep(0.01)
    return max(code or 0, 0)


sys.exit(main())
