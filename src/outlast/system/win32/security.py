# ruff: noqa: E402
"""Who this user is, and objects that only this user can open."""

import ctypes
import sys
from ctypes import byref
from ctypes.wintypes import DWORD, HANDLE, LPVOID, LPWSTR

assert sys.platform == "win32"

from outlast.system.win32 import api
from outlast.system.win32.handles import Handle
from outlast.system.win32.structures import SECURITY_ATTRIBUTES

_CURRENT_PROCESS = -1
_TOKEN_QUERY = 8
_TOKEN_USER = 1
_TOKEN_OWNER = 4
_SE_FILE_OBJECT = 1
_OWNER_SECURITY_INFORMATION = 1
_SDDL_REVISION = 1


def user() -> str:
    return _token_sid(_TOKEN_USER)


def default_owner() -> str:
    """Who owns what this process creates: for an elevated one, the Administrators group."""
    return _token_sid(_TOKEN_OWNER)


def profile_folder() -> str:
    """From the account, not from USERPROFILE."""
    path = ctypes.create_unicode_buffer(1024)
    with _own_token() as token:
        api.GetUserProfileDirectoryW(token, path, byref(DWORD(len(path))))
    return path.value


def owner_of(handle: int) -> str:
    sid, descriptor = LPVOID(), LPVOID()
    api.GetSecurityInfo(
        handle, _SE_FILE_OBJECT, _OWNER_SECURITY_INFORMATION, byref(sid), None, None, None,
        byref(descriptor),
    )  # fmt: skip
    try:
        return _spell(sid)
    finally:
        api.LocalFree(descriptor)


class Descriptor:
    """A security descriptor, given in SDDL, for the length of a `with`."""

    def __init__(self, sddl: str) -> None:
        self._pointer = LPVOID()
        api.ConvertStringSecurityDescriptorToSecurityDescriptorW(
            sddl, _SDDL_REVISION, byref(self._pointer), None
        )

    def __enter__(self) -> SECURITY_ATTRIBUTES:
        return SECURITY_ATTRIBUTES(ctypes.sizeof(SECURITY_ATTRIBUTES), self._pointer, False)

    def __exit__(self, *_: object) -> None:
        api.LocalFree(self._pointer)


def _own_token() -> Handle:
    token = HANDLE()
    api.OpenProcessToken(_CURRENT_PROCESS, _TOKEN_QUERY, byref(token))
    return Handle(token.value or 0)


def _token_sid(kind: int) -> str:
    answer = (LPVOID * 32)()  # a pointer to the SID, then the SID: at most 68 bytes
    with _own_token() as token:
        api.GetTokenInformation(token, kind, answer, ctypes.sizeof(answer), byref(DWORD()))
    return _spell(LPVOID(answer[0]))


def _spell(sid: LPVOID) -> str:
    text = LPWSTR()
    api.ConvertSidToStringSidW(sid, byref(text))
    spelled = text.value or ""
    api.LocalFree(text)
    return spelled
