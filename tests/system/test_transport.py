import asyncio
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from outlast.system import transport

ECHO_SERVER = """
    import asyncio
    from outlast.system import transport

    class Echo(asyncio.Protocol):
        def connection_made(self, connection):
            self.connection = connection

        def data_received(self, data):
            self.connection.write(data)
            if data == b"bye":
                self.connection.close()

    async def main():
        server = await transport.serve(sys.argv[1], Echo)
        print(os.getpid())
        await asyncio.Future()

    asyncio.run(main())
"""


@pytest.fixture
def address(tmp_path):
    address = transport.address(str(tmp_path), "host")
    yield address
    if sys.platform != "win32" and os.path.exists(address):
        os.unlink(address)


@pytest.fixture
def server(address, start_python):
    return start_python(ECHO_SERVER, address)


def echo(address, data=b"hello"):
    stream = transport.connect(address)
    try:
        stream.send(data)
        return stream.receive(30)
    finally:
        stream.close()


def test_addresses_differ_by_home_and_name_and_create_nothing(tmp_path):
    homes = [str(tmp_path / name) for name in ("a", "b", "c" * 200, "c" * 201)]
    addresses = {transport.address(home, name) for home in homes for name in ("host", "keeper")}
    assert len(addresses) == 8
    assert max(len(os.fsencode(address)) for address in addresses) <= 103
    assert list(tmp_path.iterdir()) == []


def test_the_runtime_folder_ignores_the_environment(monkeypatch, tmp_path):
    folder = transport.runtime_folder()
    for name in ("HOME", "TMPDIR", "TEMP", "XDG_RUNTIME_DIR", "USERPROFILE", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path))
    assert transport.runtime_folder() == folder
    assert os.path.isabs(folder)


def test_connecting_fails_when_nobody_listens(address):
    with pytest.raises(OSError):
        transport.connect(address)


def test_megabytes_flow_both_ways_at_once(address, server):
    data = random.Random(1).randbytes(3_000_000)
    stream = transport.connect(address)
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(stream.send, data)
        received = bytearray()
        while len(received) < len(data):
            received += stream.receive(30)
        sending.result()
    stream.close()
    assert received == data


def test_a_timeout_loses_nothing_and_the_last_words_arrive(address, server):
    stream = transport.connect(address)
    for timeout_s in (0, 0.01):
        with pytest.raises(TimeoutError):
            stream.receive(timeout_s)
    stream.send(b"bye")
    assert [stream.receive(30) for _ in range(3)] == [b"bye", b"", b""]
    stream.close()


def test_closing_from_another_thread_wakes_a_receiver(address, server):
    stream = transport.connect(address)
    closer = threading.Timer(0.05, stream.close)
    closer.start()
    assert stream.receive(None) == b""
    closer.join()
    stream.close()
    assert stream.receive(1) == b""
    with pytest.raises(OSError):
        stream.send(b"x")


def test_ctrl_c_interrupts_a_receiver(address, server):
    stream = transport.connect(address)
    if sys.platform == "win32":
        interrupt = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    else:
        interrupt = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            interrupt.start()
            stream.receive(None)
    finally:
        signal.signal(signal.SIGINT, previous)
    stream.send(b"still there")
    assert stream.receive(30) == b"still there"
    stream.close()


def test_a_new_server_replaces_a_killed_one_that_still_has_a_client(address, server, start_python):
    stream = transport.connect(address)
    server.kill()
    assert stream.receive(30) == b""
    start_python(ECHO_SERVER, address)
    assert echo(address) == b"hello"
    stream.close()


def test_a_paused_server_can_be_named(address, server):
    server.suspend()
    stream = transport.connect(address)
    assert stream.peer_pid() == server.pid
    stream.close()


def test_forty_clients_at_once_and_no_handle_is_left(address, server):
    words = [b"%d" % number for number in range(40)]
    with ThreadPoolExecutor(40) as pool:
        assert list(pool.map(lambda word: echo(address, word), words)) == words
    me = psutil.Process()
    count = me.num_handles if sys.platform == "win32" else me.num_fds
    before = count()
    for word in words:
        echo(address, word)
    assert count() <= before


def test_a_long_home_serves_a_loop_and_a_closed_server_keeps_its_connections(tmp_path):
    address = transport.address(str(tmp_path / ("é" * 80)), "keeper")

    async def converse():
        async def shout(reader, writer):
            while line := await reader.readline():
                writer.write(line.upper())
            writer.close()

        server = await transport.serve(
            address, lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(), shout)
        )
        reader = asyncio.StreamReader()
        connection, _ = await transport.open(address, lambda: asyncio.StreamReaderProtocol(reader))
        connection.write(b"one\n")
        assert await reader.readline() == b"ONE\n"
        server.close()
        connection.write(b"two\n")
        assert await reader.readline() == b"TWO\n"
        connection.close()
        with pytest.raises(OSError):
            await transport.open(address, asyncio.Protocol)

    asyncio.run(converse())


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="needs a second user")
def test_both_ends_refuse_another_user_even_through_open_permissions(address, server, tmp_path):
    os.chmod(address, 0o777)
    os.chmod(os.path.dirname(address), 0o711)
    stranger = """
import os, socket, sys
from outlast.system import transport
os.chdir(os.path.dirname(sys.argv[1]))
name = os.path.basename(sys.argv[1])
os.setuid(65534)
try:
    transport.connect(name)
except PermissionError as error:
    print(error.strerror)
with socket.socket(socket.AF_UNIX) as plain:
    plain.connect(name)
    print(plain.recv(10))
"""
    try:
        said = subprocess.check_output([sys.executable, "-c", stranger, address], timeout=30)
    finally:
        os.chmod(os.path.dirname(address), 0o700)
    assert said.splitlines() == [b"Another user is listening there", b"b''"]


@pytest.mark.skipif(sys.platform != "win32", reason="pipes' access lists are Windows'")
def test_the_pipe_is_open_to_this_user_only(address, server):
    import win32security

    from outlast.system.win32 import security

    stream = transport.connect(address)
    access = win32security.GetSecurityInfo(
        stream.fileno(), win32security.SE_FILE_OBJECT, win32security.DACL_SECURITY_INFORMATION
    ).GetSecurityDescriptorDacl()
    stream.close()
    admitted = [access.GetAce(index)[2] for index in range(access.GetAceCount())]
    assert list(map(win32security.ConvertSidToStringSid, admitted)) == [security.user()]
