import os
import stat
import sys
import threading
import unicodedata

import pytest

from outlast.system import disk
from outlast.system.disk import windows_names

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="POSIX modes and links")
windows_only = pytest.mark.skipif(sys.platform != "win32", reason="Windows' own file rules")


def test_a_reader_sees_old_bytes_or_new_and_no_temporary_file_stays(tmp_path):
    path = tmp_path / "näme"
    versions = [bytes([number]) * 100_000 + b"\r\n\n\x1a" for number in range(20)]
    disk.write_atomically(path, versions[0])
    writer = threading.Thread(target=lambda: [disk.write_atomically(path, v) for v in versions])
    writer.start()
    while writer.is_alive():
        try:
            assert path.read_bytes() in versions
        except PermissionError:  # Windows, in the instant of the rename
            assert sys.platform == "win32"
        writer.join(0.005)
    assert path.read_bytes() == versions[-1]
    assert os.listdir(tmp_path) == ["näme"]


def test_a_failed_write_leaves_nothing(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError):
        disk.write_atomically(tmp_path / "folder", b"x", 0o444)
    assert os.listdir(tmp_path) == ["folder"]


def test_a_read_only_file_is_replaced_and_stays_read_only(tmp_path):
    path = tmp_path / "f"
    disk.write_atomically(path, b"old", 0o444)
    disk.write_atomically(path, b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o222) == (b"new", 0)


@posix_only
def test_modes_are_set_and_kept_and_a_folder_is_made_private(tmp_path):
    folder = tmp_path / "a" / "b"
    disk.make_private_folder(folder)
    folder.chmod(0o755)
    disk.make_private_folder(folder)
    disk.write_atomically(folder / "f", b"1", 0o751)
    disk.write_atomically(folder / "f", b"2")
    assert [stat.S_IMODE(p.stat().st_mode) for p in (folder, folder / "f")] == [0o700, 0o751]


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="needs a second user")
def test_another_users_folder_is_not_taken_for_private(tmp_path):
    os.chown(tmp_path, 65534, 65534)
    with pytest.raises(PermissionError, match="another user"):
        disk.make_private_folder(tmp_path)


@windows_only
def test_a_private_folder_admits_this_user_and_the_system(tmp_path):
    import win32security

    from outlast.system.win32 import security

    for _ in range(2):
        disk.make_private_folder(tmp_path / "a" / "b")
    access = win32security.GetFileSecurity(
        str(tmp_path / "a" / "b"), win32security.DACL_SECURITY_INFORMATION
    ).GetSecurityDescriptorDacl()
    admitted = [access.GetAce(index)[2] for index in range(access.GetAceCount())]
    assert set(map(win32security.ConvertSidToStringSid, admitted)) == {security.user(), "S-1-5-18"}


def test_identity_follows_the_file_through_a_hard_link_and_a_rename(tmp_path):
    for name in "ab":
        (tmp_path / name).touch()
    before = disk.identity(tmp_path / "a")
    os.link(tmp_path / "a", tmp_path / "link")
    os.rename(tmp_path / "a", tmp_path / "c")
    assert disk.identity(tmp_path / "c") == disk.identity(tmp_path / "link") == before
    assert disk.identity(tmp_path / "b") != before


@pytest.mark.parametrize("exists", [True, False])
def test_containment_is_by_whole_names(tmp_path, exists):
    folder = tmp_path / "work"
    if exists:
        folder.mkdir()
    assert disk.contains(folder, folder)
    assert disk.contains(folder, folder / "not" / "yet")
    assert not disk.contains(folder, tmp_path / "work-2")
    assert not disk.contains(folder, folder / ".." / "other")
    assert not disk.contains(folder, tmp_path)


@posix_only
def test_a_symlink_is_another_spelling(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    (tmp_path / "real" / "out").symlink_to(tmp_path)
    assert disk.canonical(tmp_path / "link" / "new") == disk.canonical(tmp_path / "real" / "new")
    assert disk.contains(tmp_path / "real", tmp_path / "link" / "new")
    assert not disk.contains(tmp_path / "real", tmp_path / "real" / "out" / "x")


@pytest.mark.parametrize("respell", [str.upper, lambda name: unicodedata.normalize("NFD", name)])
def test_names_are_one_file_exactly_where_the_file_system_says_so(tmp_path, respell):
    stored, other = tmp_path / "Café" / "a.txt", tmp_path / respell("Café") / respell("a.txt")
    stored.parent.mkdir()
    stored.touch()
    assert (disk.canonical(other) == disk.canonical(stored)) == other.exists()
    assert disk.contains(stored.parent, other) == other.exists()


@windows_only
def test_case_separators_and_the_extended_prefix_are_one_file(tmp_path):
    path = tmp_path / "T" / "a.txt"
    path.parent.mkdir()
    path.touch()
    spellings = [str(path), path.as_posix().swapcase(), f"\\\\?\\{path}", f"{path.parent}/./a.txt"]
    assert {disk.canonical(spelling) for spelling in spellings} == {str(path)}
    assert len({disk.identity(spelling) for spelling in spellings}) == 1
    assert all(disk.contains(path.parent.as_posix(), spelling) for spelling in spellings)
    assert disk.canonical(f"{path.parent}\\New".lower()) == f"{path.parent}\\new"


@windows_only
def test_a_short_name_is_another_spelling(tmp_path):
    import win32api

    path = tmp_path / "A long folder name" / "a long name.txt"
    path.parent.mkdir()
    path.touch()
    short = win32api.GetShortPathName(str(path))
    if "~" not in os.path.basename(short):
        pytest.skip("this volume makes no 8.3 names")
    assert (disk.canonical(short), disk.identity(short)) == (str(path), disk.identity(path))


@windows_only
def test_a_junction_is_another_spelling(tmp_path):
    import _winapi

    (tmp_path / "real").mkdir()
    _winapi.CreateJunction(str(tmp_path / "real"), str(tmp_path / "junction"))
    assert disk.canonical(tmp_path / "junction" / "new") == str(tmp_path / "real" / "new")
    assert disk.contains(tmp_path / "real", tmp_path / "junction" / "new")


def test_a_path_of_600_characters(tmp_path):
    folder = tmp_path.joinpath(*["f" * 100] * 6)
    disk.make_private_folder(folder)
    disk.write_atomically(folder / "file", b"deep")
    with open(disk.any_length(folder / "file"), "rb") as file:
        assert file.read() == b"deep"


def test_a_path_of_600_characters_has_a_canonical_name(tmp_path):
    folder = tmp_path.joinpath(*["f" * 100] * 6)
    disk.make_private_folder(folder)
    assert disk.canonical(folder / "file") == str(folder / "file")
    assert disk.contains(tmp_path, folder / "file")


def test_a_file_that_is_held_for_a_moment_is_replaced(tmp_path):
    path = tmp_path / "f"
    path.write_bytes(b"old")
    with path.open("rb") as held:
        threading.Timer(0.2, held.close).start()
        disk.write_atomically(path, b"new")
    assert path.read_bytes() == b"new"


def test_a_read_only_file_that_is_held_for_a_moment_is_removed(tmp_path):
    path = tmp_path / "f"
    disk.write_atomically(path, b"old", 0o444)
    with path.open("rb") as held:
        threading.Timer(0.2, held.close).start()
        disk.remove(path)
    assert os.listdir(tmp_path) == []
    with pytest.raises(FileNotFoundError):
        disk.remove(path)


@windows_only
def test_a_file_that_stays_held_is_left_whole_and_the_cause_is_named(tmp_path):
    path = tmp_path / "f"
    path.write_bytes(b"old")
    with path.open("rb"), pytest.raises(PermissionError, match="Another program holds it open"):
        disk.write_atomically(path, b"new")
    assert (path.read_bytes(), os.listdir(tmp_path)) == (b"old", ["f"])


def test_ordinary_names_pass_and_nul_does_not(tmp_path):
    assert disk.refuse_name(str(tmp_path / ".." / "a b.c")) is None
    assert disk.refuse_name("a\0b")
    assert bool(disk.refuse_name("aux.c")) == (sys.platform == "win32")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("NUL", "device"),
        ("src/con.txt", "device"),
        ("C:\\T\\Com1 .tar.gz", "device"),
        ("lpt²", "device"),
        ("aux/file", "device"),
        ("\\\\.\\pipe\\x", "device"),
        ("//?/GLOBALROOT/Device/x", "device"),
        ("a.txt:hidden", "stream"),
        ("\\\\?\\C:\\.git::$INDEX_ALLOCATION\\config", "stream"),
        (".git./config", "dot or space"),
        ("a.txt ", "dot or space"),
        ("what?", "does not allow"),
        ("C:a.txt", "without a backslash"),
    ],
)
def test_windows_refuses(path, cause):
    assert cause in windows_names.refuse_name(path)


@pytest.mark.parametrize(
    "path",
    ["console.log", "com10", "..\\a", "c:/t/A.TXT", "\\\\?\\C:\\T\\a", "\\\\?\\UNC\\s\\x\\a"],
)
def test_windows_accepts(path):
    assert windows_names.refuse_name(path) is None


@pytest.mark.parametrize("path", ["C:\\T\\a", "\\\\server\\share\\a"])
def test_the_extended_prefix_goes_on_once_and_comes_off(path):
    assert windows_names.shorten(windows_names.extend(windows_names.extend(path))) == path


def test_a_local_folder_is_no_network_share(tmp_path):
    assert not disk.is_network_share(tmp_path / "not" / "yet")


@pytest.mark.skipif(sys.platform != "linux", reason="mountinfo is Linux's")
def test_a_network_mount_is_recognized_by_its_device():
    from outlast.system.disk.linux import is_network_device

    mountinfo = (
        b"22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
        b"90 22 0:51 / /home/a\\040-\\040b rw shared:9 master:2 - nfs4 files:/home rw,vers=4.2\n"
    )
    assert is_network_device(mountinfo, 0, 51)
    assert not is_network_device(mountinfo, 8, 1)
