import subprocess
import sys

PREPARE = "import sys; from outlast.system import stdio; stdio.prepare()\n"


def test_the_null_device_is_no_terminal():
    script = PREPARE + "sys.exit(any(s.isatty() for s in (sys.stdin, sys.stdout, sys.stderr)))"
    nothing = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    assert subprocess.run([sys.executable, "-c", script], **nothing).returncode == 0


def test_bytes_pass_unchanged_and_a_reader_that_leaves_breaks_the_pipe():
    script = """
import os
sys.stdout.buffer.write(sys.stdin.buffer.read())
try:
    while True: print("more", flush=True)
except BrokenPipeError:
    os._exit(7)
"""
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", PREPARE + script], **pipes) as child:
        with child.stdin:
            child.stdin.write(b"a\r\n\n\x1a\xff")
        with child.stdout:
            assert child.stdout.read(10) == b"a\r\n\n\x1a\xffmore"
    assert child.returncode == 7
