import pytest

from outlast.home import Home


class Folders:
    """A user, their home for Outlast, and a repository."""

    def __init__(self, base):
        self.user, self.repository = base / "user", base / "repository"
        self.own = self.user / ".outlast"
        self.own.mkdir(parents=True)
        (self.repository / ".git").mkdir(parents=True)
        self.home = Home(self.own)
        self.env = {"HOME": str(self.user), "USERPROFILE": str(self.user)}

    @staticmethod
    def write(path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    @staticmethod
    def link(path, target):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            path.symlink_to(target, target_is_directory=target.is_dir())
        except OSError:
            pytest.skip("this account cannot make symbolic links")
        if not path.is_symlink():
            pytest.skip("this system does not make symbolic links")


@pytest.fixture
def folders(tmp_path, monkeypatch):
    made = Folders(tmp_path.resolve())
    for name, value in {**made.env, "OUTLAST_HOME": made.home.path}.items():
        monkeypatch.setenv(name, value)
    return made
