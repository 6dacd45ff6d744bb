"""Opening a workspace's store: its first import, and what a crash left half done."""

import asyncio
import json
import os
from contextlib import suppress

from outlast.errors import StorageError
from outlast.home import Home
from outlast.system import daemon, disk
from outlast.workspace import importer
from outlast.workspace.store import Store, store_folder
from outlast.workspace.tree import AcceptedTree


async def open_tree(
    home: Home, root: str, secrets: list[bytes], announced: int | None
) -> AcceptedTree:
    """`announced` is the last revision that the journal names."""
    folder = store_folder(home, root)
    if await asyncio.to_thread(_needs_importer, root, folder):
        await _run_importer(home, root, folder, secrets)
    return await asyncio.to_thread(_open, root, folder, secrets, announced)


def _needs_importer(root: str, folder: str) -> bool:
    try:
        if not os.path.isdir(folder):
            disk.make_private_folder(folder)
            disk.sync_folder(os.path.dirname(folder))
    except OSError as error:
        raise StorageError(f"Cannot create {folder}: {error.strerror}.") from error
    store = Store(folder)
    try:
        return store.head()[0] == 0 and not importer.is_small(root)
    finally:
        store.close()


async def _run_importer(home: Home, root: str, folder: str, secrets: list[bytes]) -> None:
    """If it fails, the first survey does the import, and reports why it cannot."""
    capsule = json.dumps([secret.decode() for secret in secrets]).encode()
    child = None
    with suppress(OSError):
        try:
            child = daemon.launch(
                importer.__name__,
                [root, folder],
                log_path=home.host_log,
                env=os.environ,
                capsule=capsule,
            )
            while child.poll() is None:
                await asyncio.sleep(0.02)
        finally:
            if child is not None and child.poll() is None:
                os.kill(child.pid, 9)  # it is our child and not yet reaped, so the pid is its own


def _open(root: str, folder: str, secrets: list[bytes], announced: int | None) -> AcceptedTree:
    tree = AcceptedTree(root, Store(folder))
    tree.secrets = secrets
    if announced is not None:
        tree.unannounced = tree.store.revisions("number > ?", announced)
    elif tree.store.head()[0]:
        tree.unannounced = [tree.store.last_revision()]
    if tree.store.note("root") not in (None, root):
        with tree.store.transaction():
            tree.store.set_note("root", root)
    return tree
