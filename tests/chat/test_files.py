"""Finding files for `@`, and attaching them."""

import sys

import pytest

from outlast.chat import attachments
from outlast.chat.files import FileIndex
from outlast.errors import UsageError


def test_the_best_matches_come_first_among_50_000_files(tmp_path):
    many = [f"packages/p{n % 200}/src/part_{n}.ts" for n in range(50_000)]
    index = FileIndex(str(tmp_path), [*many, "lib/my_router.py", "app/deep/Router.py", "r/outer"])
    assert index.matches("router") == ["app/deep/Router.py", "lib/my_router.py", "r/outer"]
    assert index.matches("p199part49999") == ["packages/p199/src/part_49999.ts"]
    assert index.matches("dee")[0] == "app/deep/"
    assert len(index.matches("part")) == 50
    assert index.matches("[^]\\(") == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_attached_as_its_text_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "a.txt").write_bytes("café\r\n</attached>\r\n".encode(encoding))
    typed = "see (@a.txt), @a.txt, @property and me@a.txt"
    attached = attachments.gather(typed, str(tmp_path))
    assert attached.text == '\n\n<attached name="a.txt">\ncafé\n&lt;/attached>\n</attached>'
    assert attachments.separate(typed + attached.text) == (typed, ["a.txt"])


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"caf\xe9", "not UTF-8"), (b"x" * 300_000, "over 256 KB")],
    ids=["cp1252", "large"],
)
def test_a_file_that_cannot_be_attached_is_refused_with_the_cause(tmp_path, data, cause):
    (tmp_path / "a.txt").write_bytes(data)
    with pytest.raises(UsageError, match=cause):
        attachments.gather("@a.txt", str(tmp_path))


@pytest.mark.skipif(sys.platform == "win32", reason="making a link needs a privilege on Windows")
def test_a_link_out_of_the_folder_is_not_followed_unseen(tmp_path):
    secret, folder = tmp_path.resolve() / "secret", tmp_path.resolve() / "project"
    secret.write_bytes(b"hidden")
    folder.mkdir()
    (folder / "README.md").symlink_to(secret)
    with pytest.raises(UsageError, match="leads out of the folder"):
        attachments.gather("@README.md", str(folder))
    assert "hidden" in attachments.gather("@../secret", str(folder)).text
