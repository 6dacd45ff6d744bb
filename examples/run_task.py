"""Do one task. Kill this at any point and run it again: it picks up the same session.

python examples/run_task.py "fix the failing test"
"""

import sys

from outlast import Client

session = Client().start(sys.argv[1], name="example")
print(session.wait())
print(session.diff())
