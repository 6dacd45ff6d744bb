"""Layouts from winnt.h, winbase.h and wincon.h. Runs of unused fields are folded into arrays."""

from ctypes import (
    Structure,
    c_int16,
    c_int32,
    c_size_t,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
    c_wchar,
)


class COORD(Structure):
    _fields_ = (("X", c_int16), ("Y", c_int16))


class OVERLAPPED(Structure):
    _fields_ = (("Internal", c_size_t * 2), ("Offset", c_uint32 * 2), ("hEvent", c_void_p))


class SECURITY_ATTRIBUTES(Structure):
    _fields_ = (
        ("nLength", c_uint32),
        ("lpSecurityDescriptor", c_void_p),
        ("bInheritHandle", c_int32),
    )


class FILE_ATTRIBUTE_TAG_INFO(Structure):
    _fields_ = (("FileAttributes", c_uint32), ("ReparseTag", c_uint32))


class STARTUPINFOEXW(Structure):
    _fields_ = (
        ("cb", c_uint32),
        ("ReservedDesktopAndTitle", c_void_p * 3),
        ("Geometry", c_uint32 * 7),
        ("dwFlags", c_uint32),
        ("wShowWindow", c_uint16),
        ("cbReserved2", c_uint16),
        ("lpReserved2", c_void_p),
        ("hStdInput", c_void_p),
        ("hStdOutput", c_void_p),
        ("hStdError", c_void_p),
        ("lpAttributeList", c_void_p),
    )


class PROCESS_INFORMATION(Structure):
    _fields_ = (
        ("hProcess", c_void_p),
        ("hThread", c_void_p),
        ("dwProcessId", c_uint32),
        ("dwThreadId", c_uint32),
    )


class JOBOBJECT_EXTENDED_LIMIT_INFORMATION(Structure):
    _fields_ = (
        ("TimeLimits", c_uint64 * 2),
        ("LimitFlags", c_uint32),
        ("WorkingSetSizes", c_size_t * 2),
        ("ActiveProcessLimit", c_uint32),
        ("Affinity", c_size_t),
        ("Classes", c_uint32 * 2),
        ("IoInfo", c_uint64 * 6),
        ("Memory", c_size_t * 4),
    )


def process_id_list(capacity: int) -> Structure:
    class JOBOBJECT_BASIC_PROCESS_ID_LIST(Structure):
        _fields_ = (
            ("NumberOfAssignedProcesses", c_uint32),
            ("NumberOfProcessIdsInList", c_uint32),
            ("ProcessIdList", c_size_t * capacity),
        )

    return JOBOBJECT_BASIC_PROCESS_ID_LIST()


class INPUT_RECORD(Structure):
    """With the union read as a KEY_EVENT_RECORD, its largest member."""

    _fields_ = (
        ("EventType", c_uint16),
        ("bKeyDown", c_int32),
        ("wRepeatCount", c_uint16),
        ("wVirtualKeyCode", c_uint16),
        ("wVirtualScanCode", c_uint16),
        ("UnicodeChar", c_uint16),
        ("dwControlKeyState", c_uint32),
    )


class WIN32_FIND_STREAM_DATA(Structure):
    _fields_ = (("StreamSize", c_uint64), ("cStreamName", c_wchar * (260 + 36)))
