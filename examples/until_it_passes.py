"""Have an agent mend the project until a command passes, or take its changes back.

python examples/until_it_passes.py pytest -q

Each step has a key, so after a crash the finished ones are read back and not run again.
"""

import sys

from outlast import Client

ROUNDS = 3

client, command = Client(), sys.argv[1:]
session = client.start(name="mender")
for number in range(ROUNDS + 1):
    run = client.exec(command, key=f"{session.id}-{number}")
    if run.exit_code == 0:
        print(f"It passes. Rounds of mending: {number}.")
        break
    if number < ROUNDS:
        session.send(f"Make this pass: {command}\n\n{run.text[-4000:]}", key=f"round-{number}")
        print(session.wait())
else:
    session.undo(yes=True)
    print("It still fails, so the agent's changes were undone.")
session.archive()  # the next run starts afresh
sys.exit(run.exit_code)
