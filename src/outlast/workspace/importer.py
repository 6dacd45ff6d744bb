"""The first import of a large workspace, in a process of its own so that it holds no one's GIL.

It is one transaction: if it dies, or its host does, the next survey simply finds an empty store.
"""

import json
import os
import sys

from outlast.errors import OutlastError
from outlast.system import daemon
from outlast.workspace.ignore import IgnoreRules
from outlast.workspace.store import Store
from outlast.workspace.survey import Survey
from outlast.workspace.versions import FOUND

SMALL_ENTRIES = 400


def is_small(root: str) -> bool:
    """Whether the import would be over sooner than a process could start."""
    rules, count = IgnoreRules(root), 0
    for folder, folders, files in os.walk(root):
        count += len(folders) + len(files)
        if count > SMALL_ENTRIES:
            return False
        prefix = os.path.join(folder, "")[len(os.path.join(root, "")) :].replace(os.sep, "/")
        folders[:] = [n for n in folders if n != ".git" and not rules.is_ignored(prefix + n, True)]
    return True


def main(root: str, store_folder: str) -> None:
    secrets = [secret.encode() for secret in json.loads(daemon.read_capsule())]
    store = Store(store_folder)
    with store.transaction():
        if store.head()[0] == 0:
            store.packs.borrow(root)
            survey = Survey(root, store, IgnoreRules(root), secrets, watch=lambda folder: None)
            survey.everything()
            survey.finish(FOUND)
    store.close()


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (OutlastError, OSError) as error:  # the host tries again, and tells whoever waits
        sys.exit(str(error))
