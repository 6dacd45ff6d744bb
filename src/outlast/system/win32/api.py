"""Declarations of Win32 calls, under their own names. A call that fails raises OSError."""

import ctypes
import sys
from ctypes import POINTER, c_size_t
from ctypes.wintypes import BOOL, DWORD, HANDLE, LONG, LPCWSTR, LPVOID, LPWSTR, UINT

from outlast.system.win32.structures import COORD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

assert sys.platform == "win32"

INFINITE = 0xFFFFFFFF
WAIT_TIMEOUT = 258

ERROR_ACCESS_DENIED = 5
ERROR_SHARING_VIOLATION = 32
ERROR_LOCK_VIOLATION = 33
ERROR_INVALID_PARAMETER = 87
ERROR_INSUFFICIENT_BUFFER = 122
ERROR_PIPE_BUSY = 231
ERROR_MORE_DATA = 234
ERROR_OPERATION_ABORTED = 995
# Broken pipe, no data, not connected: three ways of saying that the other end has gone.
PIPE_ENDED = (109, 232, 233)

GENERIC_READ = 0x80000000
GENERIC_WRITE = 0x40000000
FILE_READ_ATTRIBUTES = 0x80
FILE_SHARE_READ = 1
FILE_SHARE_WRITE = 2
FILE_SHARE_DELETE = 4
OPEN_EXISTING = 3
OPEN_ALWAYS = 4
FILE_FLAG_OVERLAPPED = 0x40000000

JOB_EXTENDED_LIMIT_INFORMATION = 9
JOB_KILL_ON_CLOSE = 0x2000

_INVALID_HANDLE_VALUE = HANDLE(-1).value


def _error(code: int, call: str) -> OSError:
    """The one converter. OSError chooses its subclass, FileNotFoundError say, by the code."""
    return OSError(None, f"{ctypes.FormatError(code).rstrip('. ')} ({call})", None, code)


def _nonzero(result: int | None, call: Any, _: object) -> int:
    if not result or result == _INVALID_HANDLE_VALUE:
        raise _error(ctypes.get_last_error(), call.__name__)
    return result


def _status(result: int, call: Any, _: object) -> int:
    if result:
        raise _error(result, call.__name__)
    return result


# How a call reports failure: its result's type, and the check.
_BOOL, _HANDLE, _STATUS, _VALUE = (BOOL, _nonzero), (HANDLE, _nonzero), (LONG, _status), (UINT,)
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_profiles = ctypes.WinDLL("userenv", use_last_error=True)
_security = ctypes.WinDLL("advapi32", use_last_error=True)


def _bind(
    name: str, result: tuple[Any, ...], *arguments: Any, library: ctypes.CDLL = _kernel
) -> Callable[..., int]:
    call = getattr(library, name)
    call.argtypes, call.restype = arguments, result[0]
    if len(result) > 1:
        call.errcheck = result[1]
    return call  # type: ignore[no-any-return]


def _bind_security(name: str, result: tuple[Any, ...], *arguments: Any) -> Callable[..., int]:
    return _bind(name, result, *arguments, library=_security)


_PDWORD = POINTER(DWORD)

CloseHandle = _bind("CloseHandle", _BOOL, HANDLE)
SetHandleInformation = _bind("SetHandleInformation", _BOOL, HANDLE, DWORD, DWORD)
CreateEventW = _bind("CreateEventW", _HANDLE, LPVOID, BOOL, BOOL, LPCWSTR)
SetEvent = _bind("SetEvent", _BOOL, HANDLE)
LocalFree = _bind("LocalFree", _VALUE, LPVOID)

CreateFileW = _bind("CreateFileW", _HANDLE, LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE)
MoveFileExW = _bind("MoveFileExW", _BOOL, LPCWSTR, LPCWSTR, DWORD)
LockFileEx = _bind("LockFileEx", _BOOL, HANDLE, DWORD, DWORD, DWORD, DWORD, LPVOID)
UnlockFile = _bind("UnlockFile", _BOOL, HANDLE, DWORD, DWORD, DWORD, DWORD)
GetDriveTypeW = _bind("GetDriveTypeW", _VALUE, LPCWSTR)
SetFileAttributesW = _bind("SetFileAttributesW", _BOOL, LPCWSTR, DWORD)
FindFirstStreamW = _bind("FindFirstStreamW", _HANDLE, LPCWSTR, DWORD, LPVOID, DWORD)
FindNextStreamW = _bind("FindNextStreamW", _VALUE, HANDLE, LPVOID)
FindClose = _bind("FindClose", _BOOL, HANDLE)
GetFileInformationByHandleEx = _bind(
    "GetFileInformationByHandleEx", _BOOL, HANDLE, DWORD, LPVOID, DWORD
)

CreateNamedPipeW = _bind(
    "CreateNamedPipeW", _HANDLE, LPCWSTR, DWORD, DWORD, DWORD, DWORD, DWORD, DWORD, LPVOID
)
WaitNamedPipeW = _bind("WaitNamedPipeW", _BOOL, LPCWSTR, DWORD)
PeekNamedPipe = _bind("PeekNamedPipe", _BOOL, HANDLE, LPVOID, DWORD, LPVOID, _PDWORD, LPVOID)
GetNamedPipeServerProcessId = _bind("GetNamedPipeServerProcessId", _BOOL, HANDLE, _PDWORD)

OpenProcess = _bind("OpenProcess", _HANDLE, DWORD, BOOL, DWORD)
GetProcessTimes = _bind("GetProcessTimes", _BOOL, HANDLE, LPVOID, LPVOID, LPVOID, LPVOID)
GetExitCodeProcess = _bind("GetExitCodeProcess", _BOOL, HANDLE, _PDWORD)
TerminateProcess = _bind("TerminateProcess", _BOOL, HANDLE, UINT)
CreateProcessW = _bind(
    "CreateProcessW", _BOOL, LPCWSTR, LPWSTR, LPVOID, LPVOID, BOOL, DWORD, LPVOID, LPCWSTR,
    LPVOID, LPVOID,
)  # fmt: skip
InitializeProcThreadAttributeList = _bind(
    "InitializeProcThreadAttributeList", _BOOL, LPVOID, DWORD, DWORD, POINTER(c_size_t)
)
UpdateProcThreadAttribute = _bind(
    "UpdateProcThreadAttribute", _BOOL, LPVOID, DWORD, c_size_t, LPVOID, c_size_t, LPVOID, LPVOID
)
DeleteProcThreadAttributeList = _bind("DeleteProcThreadAttributeList", _VALUE, LPVOID)

CreateJobObjectW = _bind("CreateJobObjectW", _HANDLE, LPVOID, LPCWSTR)
SetInformationJobObject = _bind("SetInformationJobObject", _BOOL, HANDLE, DWORD, LPVOID, DWORD)
QueryInformationJobObject = _bind(
    "QueryInformationJobObject", _BOOL, HANDLE, DWORD, LPVOID, DWORD, LPVOID
)
IsProcessInJob = _bind("IsProcessInJob", _BOOL, HANDLE, HANDLE, POINTER(BOOL))
TerminateJobObject = _bind("TerminateJobObject", _BOOL, HANDLE, UINT)

CreatePseudoConsole = _bind("CreatePseudoConsole", _STATUS, COORD, HANDLE, HANDLE, DWORD, LPVOID)
ResizePseudoConsole = _bind("ResizePseudoConsole", _STATUS, HANDLE, COORD)
ClosePseudoConsole = _bind("ClosePseudoConsole", _VALUE, HANDLE)
SetConsoleCP = _bind("SetConsoleCP", _BOOL, UINT)
SetConsoleOutputCP = _bind("SetConsoleOutputCP", _BOOL, UINT)
SetConsoleCtrlHandler = _bind("SetConsoleCtrlHandler", _BOOL, LPVOID, BOOL)
GetConsoleMode = _bind("GetConsoleMode", _BOOL, HANDLE, _PDWORD)
SetConsoleMode = _bind("SetConsoleMode", _BOOL, HANDLE, DWORD)
ReadConsoleInputW = _bind("ReadConsoleInputW", _BOOL, HANDLE, LPVOID, DWORD, _PDWORD)
WriteConsoleW = _bind("WriteConsoleW", _BOOL, HANDLE, LPVOID, DWORD, _PDWORD, LPVOID)

OpenProcessToken = _bind_security("OpenProcessToken", _BOOL, HANDLE, DWORD, POINTER(HANDLE))
GetTokenInformation = _bind_security(
    "GetTokenInformation", _BOOL, HANDLE, DWORD, LPVOID, DWORD, _PDWORD
)
ConvertSidToStringSidW = _bind_security("ConvertSidToStringSidW", _BOOL, LPVOID, POINTER(LPWSTR))
ConvertStringSecurityDescriptorToSecurityDescriptorW = _bind_security(
    "ConvertStringSecurityDescriptorToSecurityDescriptorW", _BOOL, LPCWSTR, DWORD, LPVOID, LPVOID
)
GetSecurityInfo = _bind_security(
    "GetSecurityInfo", _STATUS, HANDLE, DWORD, DWORD, LPVOID, LPVOID, LPVOID, LPVOID, LPVOID
)
GetFileSecurityW = _bind_security("GetFileSecurityW", _BOOL, LPCWSTR, DWORD, LPVOID, DWORD, _PDWORD)
SetFileSecurityW = _bind_security("SetFileSecurityW", _BOOL, LPCWSTR, DWORD, LPVOID)
GetUserProfileDirectoryW = _bind(
    "GetUserProfileDirectoryW", _BOOL, HANDLE, LPWSTR, _PDWORD, library=_profiles
)
