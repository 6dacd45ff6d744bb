"""System calls through libc, each raising OSError with its own name."""

import ctypes
import os
import sys

assert sys.platform == "linux"

_libc = ctypes.CDLL(None, use_errno=True)

Argument = int | bytes | None | ctypes.Array[ctypes.c_char]


def call(function: str, *arguments: Argument) -> int:
    widened = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc, function)(*widened)
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, f"{function}: {os.strerror(number)}")
    return result


def mount(source: str, target: str, kind: str, flags: int = 0, options: str = "") -> None:
    names = map(os.fsencode, (source, target, kind))
    try:
        call("mount", *names, flags, os.fsencode(options))
    except OSError as error:
        raise OSError(error.errno, error.strerror, target) from None


def buffer(data: bytes) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(data, len(data))
