import errno
import os
import stat
import sys

import pytest

from outlast.system import beneath

CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
windows_only = pytest.mark.skipif(sys.platform != "win32", reason="Windows' own mechanism")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root" / "a").mkdir(parents=True)
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "f").write_bytes(b"outside")
    return tmp_path / "root"


@pytest.fixture(params=["junction"] if sys.platform == "win32" else ["symlink"])
def link_to_outside(request, tmp_path):
    if request.param == "junction":
        import _winapi

        return lambda path: _winapi.CreateJunction(str(tmp_path / "outside"), str(path))
    return lambda path: path.symlink_to(tmp_path / "outside")


def put(folder, name, data, mode=0o644):
    with open(folder.open(name, CREATE), "wb") as file:
        file.write(data)
        folder.set_mode(file.fileno(), mode)


@pytest.mark.parametrize("relative", ["", "a", "new/né", "/".join(["f" * 100] * 4)])
def test_publishing_reading_and_removing(root, relative):
    with beneath.open_folder(str(root), relative, create=True) as folder:
        put(folder, "f", b"old", 0o444)
        put(folder, "next", b"new\r\n\n\x1a.", 0o444)
        folder.replace("next", "f")
        folder.sync()
        descriptor = folder.open("f", os.O_RDONLY)
        assert os.read(descriptor, 100) == b"new\r\n\n\x1a."
        os.close(descriptor)
        assert (folder.stat("f").st_size, folder.stat("f").st_mode & 0o222) == (8, 0)
        with pytest.raises(FileExistsError):
            folder.open("f", CREATE)
        folder.remove("f")
        with pytest.raises(FileNotFoundError):
            folder.open("f", os.O_RDONLY)


def test_a_hard_link_between_folders_and_removing_a_folder(root):
    with beneath.open_folder(str(root), "") as top:
        with beneath.open_folder(str(root), "a") as below:
            put(below, "f", b"shared")
            top.link("g", below, "f")
            assert (root / "g").samefile(root / "a" / "f")
            below.remove("f")
        top.remove_folder("a")
    assert os.listdir(root) == ["g"]


@pytest.mark.parametrize(
    ("relative", "error"),
    [
        ("a/../../outside", ValueError),
        ("/a", ValueError),
        ("missing", FileNotFoundError),
        ("file", NotADirectoryError),
    ],
)
def test_what_is_no_folder_beneath_the_root_is_refused(root, relative, error):
    (root / "file").touch()
    with pytest.raises(error), beneath.open_folder(str(root), relative):
        pass


def test_a_link_is_not_followed(root, link_to_outside):
    link_to_outside(root / "link")
    with pytest.raises(OSError) as refusal, beneath.open_folder(str(root), "link/x", create=True):
        pass
    assert refusal.value.errno in (errno.ELOOP, errno.ENOTDIR)
    with beneath.open_folder(str(root), "") as folder, pytest.raises(OSError) as refusal:
        folder.open("link", os.O_RDONLY)
    assert refusal.value.errno == errno.ELOOP
    assert os.listdir(root.parent / "outside") == ["f"]


def test_a_link_swapped_in_afterwards_redirects_nothing(root, link_to_outside):
    with beneath.open_folder(str(root), "a") as folder:
        try:
            os.rename(root / "a", root / "moved")
        except PermissionError:  # Windows keeps the folder where it is
            assert sys.platform == "win32"
        else:
            link_to_outside(root / "a")
        put(folder, "next", b"inside")
        folder.replace("next", "f")
    assert (root.parent / "outside" / "f").read_bytes() == b"outside"


def replace_keeping_attributes(path):
    with beneath.open_folder(str(path.parent), "") as folder:
        with open(folder.open("next", CREATE), "wb") as file:
            folder.copy_attributes(file.fileno(), path.name)
            file.write(b"new")
        folder.replace("next", path.name)
    assert path.read_bytes() == b"new"


@windows_only
def test_a_private_and_hidden_file_stays_so(root):
    import win32file
    import win32security as rights

    from outlast.system.win32 import security

    def admitted():
        entries = rights.GetFileSecurity(str(path), dacl).GetSecurityDescriptorDacl()
        return {str(entries.GetAce(index)[2]) for index in range(entries.GetAceCount())}

    path, dacl = root / "f", rights.DACL_SECURITY_INFORMATION
    path.write_bytes(b"old")
    by_default = admitted()
    private = f"D:P(A;;FA;;;{security.user()})(A;;FA;;;SY)"
    descriptor = rights.ConvertStringSecurityDescriptorToSecurityDescriptor(private, 1)
    rights.SetFileSecurity(str(path), dacl, descriptor)
    win32file.SetFileAttributes(str(path), stat.FILE_ATTRIBUTE_HIDDEN)
    before = admitted()
    replace_keeping_attributes(path)
    assert admitted() == before != by_default
    assert path.stat().st_file_attributes & stat.FILE_ATTRIBUTE_HIDDEN


@windows_only
def test_alternate_streams_are_kept(root):
    (root / "f").write_bytes(b"old")
    (root / "f:Zone.Identifier").write_bytes(b"[ZoneTransfer]")
    replace_keeping_attributes(root / "f")
    assert (root / "f:Zone.Identifier").read_bytes() == b"[ZoneTransfer]"


@windows_only
def test_an_open_folder_cannot_be_moved_and_streams_and_devices_are_refused(root):
    with beneath.open_folder(str(root), "a") as folder:
        with pytest.raises(PermissionError):
            os.rename(root / "a", root / "moved")
        for name in ("f:stream", "nul"):
            with pytest.raises(OSError, match=r"stream|device"):
                folder.open(name, CREATE)


@pytest.mark.skipif(sys.platform == "win32", reason="no FIFOs, and symlinks need a privilege")
def test_a_fifo_does_not_block_and_links_are_read_as_links(root):
    os.mkfifo(root / "fifo")
    with beneath.open_folder(str(root), "") as folder:
        os.close(folder.open("fifo", os.O_RDONLY))
        folder.make_link("../outside/f", "link")
        assert folder.read_link("link") == "../outside/f"
