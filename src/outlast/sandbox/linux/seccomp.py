"""The network half of the Landlock profile, which has no namespace to rely on.

A filter refuses most kinds of socket and hands requests for TCP ones to the gateway, which answers
each with a socket bound to the loopback device. Only a capability can undo that binding.
"""

import _socket
import ctypes
import errno
import os
import select
import struct
import sys

from outlast.sandbox.linux import kernel

assert sys.platform == "linux"

# The audit architecture, then the numbers of seccomp, socket and ioctl.
MACHINES = {"x86_64": (0xC000003E, 317, 41, 16), "aarch64": (0xC00000B7, 277, 198, 29)}
_IO_URING_SETUP = 425  # its requests would make sockets behind the filter's back
_X32_CALLS = 0x40000000
_TYPE_INTO_TERMINAL = 0x5412
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_VERDICTS = {
    "refuse": 0x00050000 | errno.EACCES,
    "absent": 0x00050000 | errno.ENOSYS,
    "ask": 0x7FC00000,
    "allow": 0x7FFF0000,
}
_SET_FILTER, _NEW_LISTENER = 1, 8
_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_ADD_AND_ANSWER = 2


def install(*, allow_unix: bool) -> int:
    """Filters this process and its descendants. Returns the descriptor for `supervise`."""
    architecture, seccomp, socket, ioctl = MACHINES[os.uname().machine]
    # Each step is an operation, its operand, and where to go if true and if false.
    steps: list[tuple[int, int, str | int, str | int]] = [
        (_LOAD, _ARCHITECTURE, 0, 0),
        (_IF_EQUAL, architecture, 0, "absent"),
        (_LOAD, _NUMBER, 0, 0),
        (_IF_AT_LEAST, _X32_CALLS, "absent", 0),
        (_IF_EQUAL, _IO_URING_SETUP, "absent", 0),
        (_IF_EQUAL, ioctl, 0, 2),
        (_LOAD, _ARGUMENTS + 8, 0, 0),
        (_IF_EQUAL, _TYPE_INTO_TERMINAL, "refuse", "allow"),
        (_IF_EQUAL, socket, 0, "allow"),
        (_LOAD, _ARGUMENTS, 0, 0),
        (_IF_EQUAL, _socket.AF_UNIX, "allow" if allow_unix else "refuse", 0),
        (_IF_EQUAL, _socket.AF_NETLINK, "allow", 0),
        (_IF_EQUAL, _socket.AF_INET, 1, 0),
        (_IF_EQUAL, _socket.AF_INET6, 0, "refuse"),
        (_LOAD, _ARGUMENTS + 8, 0, 0),
        (_AND, 0xF, 0, 0),
        (_IF_EQUAL, _socket.SOCK_STREAM, "ask", "refuse"),
    ]
    ends = {name: len(steps) + index for index, name in enumerate(_VERDICTS)}
    steps += [(_RETURN, verdict, 0, 0) for verdict in _VERDICTS.values()]
    code = b""
    for index, (operation, operand, *targets) in enumerate(steps):
        jumps = [ends[to] - index - 1 if isinstance(to, str) else to for to in targets]
        code += struct.pack("HBBI", operation, *jumps, operand)
    instructions = kernel.buffer(code)
    program = struct.pack("HP", len(steps), ctypes.addressof(instructions))
    return kernel.call("syscall", seccomp, _SET_FILTER, _NEW_LISTENER, program)


def supervise(listener: int) -> None:
    """Answers requests for sockets until the last process under the filter has gone."""
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    while waiting.poll()[0][1] & select.POLLIN:
        request = kernel.buffer(bytes(80))
        try:
            kernel.call("ioctl", listener, _RECEIVE, request)
            _answer(listener, *struct.unpack_from("Q24xi4xi", request))
        except FileNotFoundError, ProcessLookupError, InterruptedError:
            continue  # the caller was interrupted, or has gone


def _answer(listener: int, request_id: int, family: int, kind: int) -> None:
    made = None
    try:
        made = _socket.socket(family, _socket.SOCK_STREAM)
        made.setsockopt(_socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo")
        # Packets for other machines vanish on that device. This ends the wait after seconds.
        made.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_SYNCNT, 2)
        made.setblocking(not kind & _socket.SOCK_NONBLOCK)
        flags = os.O_CLOEXEC if kind & _socket.SOCK_CLOEXEC else 0
        answer = struct.pack("QIIII", request_id, _ADD_AND_ANSWER, made.fileno(), 0, flags)
        kernel.call("ioctl", listener, _ADD_DESCRIPTOR, answer)
    except OSError as error:
        failure = struct.pack("QqiI", request_id, 0, -(error.errno or errno.EIO), 0)
        kernel.call("ioctl", listener, _SEND, failure)
    finally:
        if made is not None:
            made.close()
