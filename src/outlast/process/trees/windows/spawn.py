# ruff: noqa: E402
"""CreateProcess, with the child in its job from the first instruction."""

import contextlib
import ctypes
import errno
import os
import sys
from collections.abc import Iterator, Sequence
from ctypes import byref, c_size_t, c_void_p, sizeof

assert sys.platform == "win32"

from outlast.process.records import Launch
from outlast.process.trees.windows.command_line import command_line, environment_block, find_program
from outlast.system.win32 import api
from outlast.system.win32.handles import Handle
from outlast.system.win32.structures import PROCESS_INFORMATION, STARTUPINFOEXW

_HANDLE_LIST = 0x20002
_JOB_LIST = 0x2000D
_PSEUDOCONSOLE = 0x20016
_STARTF_USESTDHANDLES = 0x100
_HANDLE_FLAG_INHERIT = 1
_CREATION_FLAGS = 0x80400  # EXTENDED_STARTUPINFO_PRESENT | CREATE_UNICODE_ENVIRONMENT

_Attribute = tuple[int, object, int]


def spawn(launch: Launch, job: int, *, stdio: Sequence[int] = (), console: int = 0) -> Handle:
    """Starts the launch with these three standard handles, or else on this pseudoconsole."""
    if not os.path.isdir(launch.cwd):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), launch.cwd)
    system_root = os.environ["SYSTEMROOT"]
    # Winsock needs SYSTEMROOT. On a pipe, Python would ignore the console's code page.
    env = {"SYSTEMROOT": system_root, "PYTHONIOENCODING": "utf-8", **launch.env}
    path = {name.upper(): value for name, value in env.items()}.get("PATH", "")
    program, line = command_line(
        find_program(launch.argv[0], launch.cwd, path),
        launch.argv[1:],
        os.path.join(system_root, "System32", "cmd.exe"),
    )
    # The flag is set for a pseudoconsole too, or the child would get this process's own handles.
    startup = STARTUPINFOEXW(cb=sizeof(STARTUPINFOEXW), dwFlags=_STARTF_USESTDHANDLES)
    attributes = [_handle_array(_JOB_LIST, [job])]
    if console:
        attributes.append((_PSEUDOCONSOLE, console, sizeof(c_void_p)))  # the value, no address
    else:
        startup.hStdInput, startup.hStdOutput, startup.hStdError = stdio
        attributes.append(_handle_array(_HANDLE_LIST, list(set(stdio))))
        for handle in stdio:
            api.SetHandleInformation(handle, _HANDLE_FLAG_INHERIT, _HANDLE_FLAG_INHERIT)
    created = PROCESS_INFORMATION()
    with _attribute_list(attributes) as startup.lpAttributeList:
        api.CreateProcessW(
            program,
            ctypes.create_unicode_buffer(line),
            None,
            None,
            not console,
            _CREATION_FLAGS,
            ctypes.create_unicode_buffer(environment_block(env)),
            launch.cwd,
            byref(startup),
            byref(created),
        )
    api.CloseHandle(created.hThread)
    return Handle(created.hProcess)


def _handle_array(kind: int, handles: list[int]) -> _Attribute:
    array = (c_void_p * len(handles))(*handles)
    return kind, array, sizeof(array)


@contextlib.contextmanager
def _attribute_list(attributes: list[_Attribute]) -> Iterator[int]:
    size = c_size_t()
    with contextlib.suppress(OSError):  # asking for the size always fails
        api.InitializeProcThreadAttributeList(None, len(attributes), 0, byref(size))
    memory = ctypes.create_string_buffer(size.value)
    api.InitializeProcThreadAttributeList(memory, len(attributes), 0, byref(size))
    try:
        for kind, value, size_bytes in attributes:
            api.UpdateProcThreadAttribute(memory, 0, kind, value, size_bytes, None, None)
        yield ctypes.addressof(memory)
    finally:
        api.DeleteProcThreadAttributeList(memory)
