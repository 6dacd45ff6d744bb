"""The contract of change detection, and the accepted tree on top of each adapter."""

import os
import shutil
import subprocess
import sys

import pytest

from outlast.workspace import survey, tree
from outlast.workspace.store import Store
from outlast.workspace.versions import USER
from outlast.workspace.watch import Watcher, scan

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


class Folder:
    def __init__(self, path):
        self.root = path / "work"
        self.root.mkdir()
        (path / "store").mkdir()
        self.tree = tree.AcceptedTree(str(self.root), Store(str(path / "store")))

    def put(self, name, content="x"):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(content.encode())

    def accepted(self):
        self.tree.record(USER)
        store = self.tree.store
        files = store.list_tree(self.tree.id)
        return {path: store.read(v).decode() if v[0].isdigit() else v for path, v in files.items()}

    def git(self, *args):
        env = os.environ | {"GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.check_output(["git", *args], cwd=self.root, env=env).decode()


@pytest.fixture(params=list({Watcher: None, scan.Watcher: None}), ids=lambda w: w.__module__)
def folder(request, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(tree, "Watcher", request.param)
    folder = Folder(tmp_path.resolve())
    yield folder
    folder.tree.close()


def test_every_kind_of_change_is_found(folder):
    folder.put("a/b/f", "1")
    assert folder.accepted() == {"a/b/f": "1"}
    first = folder.tree.id
    times = (folder.root / "a/b/f").stat()
    folder.put("a/b/f", "2")
    if sys.platform != "win32":  # where no second time gives such a change away
        os.utime(folder.root / "a/b/f", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert folder.accepted() == {"a/b/f": "2"}
    (folder.root / "a").rename(folder.root / "c")
    folder.put("c/b/g", "3")
    assert folder.accepted() == {"c/b/f": "2", "c/b/g": "3"}
    folder.put("c/b/g", "4")
    assert folder.accepted()["c/b/g"] == "4"
    assert set(folder.tree.store.diff_trees(folder.tree.id, first)) == {"a/b/f", "c/b/f", "c/b/g"}
    shutil.rmtree(folder.root / "c")
    folder.put("a/b/f", "1")
    folder.accepted()
    assert folder.tree.id == first


def test_a_flood_of_events_loses_nothing(folder):
    folder.put("a"), folder.put("b")
    folder.accepted()
    with open(folder.root / "a", "wb", 0) as a, open(folder.root / "b", "wb", 0) as b:
        for _ in range(9000):  # more than inotify queues
            a.write(b"a"), b.write(b"b")
    folder.put("last")
    assert sorted(folder.accepted()) == ["a", "b", "last"]


@pytest.mark.skipif(sys.platform != "linux", reason="only inotify can vouch for silence")
def test_a_quiet_folder_is_not_scanned(tmp_path):
    folder = Folder(tmp_path)
    folder.put(".gitignore", "build"), folder.put("build/out")
    folder.accepted()
    folder.put("build/more")
    (folder.root / ".gitignore").read_bytes()
    assert not folder.tree.has_news()
    folder.tree.close()


def test_a_full_store_names_what_it_does_not_cover(folder, monkeypatch):
    folder.accepted()
    monkeypatch.setattr(survey, "STORE_LIMIT_BYTES", 0)
    folder.put("f")
    assert folder.accepted()["f"].startswith("quota:")
    folder.tree.cover(["f"], USER)
    assert folder.accepted() == {"f": "x"}
    folder.tree.cover(["new"], USER), folder.put("new")
    assert folder.accepted()["new"] == "x"


@needs_git
def test_ignoring_agrees_with_git(folder):
    rules = (
        "*.log\n!keep.log\n/top\nbuild/\n!build/x\ndoc/**/gen\nonly/*\n!only/*/\n!only/a\nall/**\n"
    )
    rules += "\\#hash\n# comment\nspace \nf[0-9]\ng[^a]\nh[[:digit:]]\n**/deep/x\n\\!bang\nq?\n"
    folder.put(".gitignore", "\ufeff" + rules.replace("\n", "\r\n"))
    folder.put("sub/.gitignore", "!*.log\n/local\n")
    folder.put("git/ignore", ""), folder.put("../git/ignore", "global\n")
    names = "a.log keep.log top build/x doc/gen doc/a/b/gen only/a only/b only/d/e all/a/b #hash"
    names += " space f1 fx ga gb h1 deep/x !bang q1 q12 local global private x/build tracked.log"
    for name in names.split():
        folder.put(name), folder.put(f"sub/{name}")
    folder.git("init", "-q")
    folder.put(".git/info/exclude", "private\n")
    folder.git("add", "-f", "tracked.log", "build/x")
    listed = folder.git("ls-files", "-zco", "--exclude-standard").strip("\0").split("\0")
    assert sorted(folder.accepted()) == sorted(listed)
    folder.put("build/x", "changed"), folder.put("build/y")
    assert folder.accepted()["build/x"] == "changed" and "build/y" not in folder.accepted()
