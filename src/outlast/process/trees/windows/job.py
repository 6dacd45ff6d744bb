# ruff: noqa: E402
"""A Job Object that no descendant can leave, and that dies with its last handle."""

import ctypes
import sys
from ctypes.wintypes import BOOL

assert sys.platform == "win32"

from outlast.process.identity.windows import KILLED_EXIT_CODE, creation_time, open_process
from outlast.process.records import Member
from outlast.system.win32 import api, structures
from outlast.system.win32.handles import Handle, is_signalled

_PROCESS_QUERY_INFORMATION = 0x400
_BASIC_PROCESS_ID_LIST = 3
_DIE_ON_UNHANDLED_EXCEPTION = 0x400  # instead of waiting behind a dialog that nobody sees


class Job:
    def __init__(self) -> None:
        self.handle = Handle(api.CreateJobObjectW(None, None))
        limits = structures.JOBOBJECT_EXTENDED_LIMIT_INFORMATION()
        limits.LimitFlags = api.JOB_KILL_ON_CLOSE | _DIE_ON_UNHANDLED_EXCEPTION
        api.SetInformationJobObject(
            self.handle.value,
            api.JOB_EXTENDED_LIMIT_INFORMATION,
            ctypes.byref(limits),
            ctypes.sizeof(limits),
        )

    def close(self) -> None:
        self.handle.close()

    def terminate(self) -> None:
        api.TerminateJobObject(self.handle.value, KILLED_EXIT_CODE)

    def members(self) -> list[Member]:
        members = []
        for pid in self._pids():
            if process := self._open_member(pid):
                with process as handle:
                    members.append(Member(pid, creation_time(handle), _command_of(pid)))
        return members

    def open_any_member(self) -> Handle | None:
        """The job cannot empty before this one exits, so waiting for it misses nothing."""
        # A member may start another and exit between the listing and the opening: list again.
        listed = None
        while listed != (listed := self._pids()):
            for pid in listed:
                if process := self._open_member(pid):
                    return process
        return None

    def _open_member(self, pid: int) -> Handle | None:
        if process := open_process(pid, _PROCESS_QUERY_INFORMATION):
            inside = BOOL()  # the pid may have been reused since the listing
            api.IsProcessInJob(process.value, self.handle.value, ctypes.byref(inside))
            if inside and not is_signalled(process.value):
                return process
            process.close()
        return None

    def _pids(self) -> list[int]:
        capacity = 64
        while True:
            answer = structures.process_id_list(capacity)
            try:
                api.QueryInformationJobObject(
                    self.handle.value,
                    _BASIC_PROCESS_ID_LIST,
                    ctypes.byref(answer),
                    ctypes.sizeof(answer),
                    None,
                )
            except OSError as error:
                if error.winerror != api.ERROR_MORE_DATA:
                    raise
                capacity *= 4
            else:
                return list(answer.ProcessIdList[: answer.NumberOfProcessIdsInList])


def _command_of(pid: int) -> str:
    import subprocess

    import psutil

    try:
        return subprocess.list2cmdline(psutil.Process(pid).cmdline())
    except psutil.Error, OSError:
        return "?"
