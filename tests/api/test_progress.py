"""The line that a long compile shows on a terminal."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest
from support import DIGITS

pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")

PRELUDE = """
import os, signal, sys, qnnc
from qnnc import compiler
from qnnc.driver import progress
from qnnc.tools import cli, qopt
model, progress.QUIET_SECONDS = sys.argv[1], float(sys.argv[2])
"""
COMPILE = "qnnc.compile(model)"


def command(script, quiet_seconds):
    return [sys.executable, "-c", PRELUDE + script, DIGITS, str(quiet_seconds)]


def on_terminal(script, folder, quiet_seconds=0, status=0):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    process = subprocess.Popen(command(script, quiet_seconds), stderr=theirs, cwd=folder)
    os.close(theirs)
    written = b""
    with (
        os.fdopen(ours, "rb", buffering=0) as terminal,
        suppress(OSError),
    ):  # as Linux ends a terminal
        while chunk := terminal.read(4096):
            written += chunk
    assert process.wait() == status, written
    return written.decode()


def left_on_screen(written):
    line = ""
    for text in written.split("\r"):
        line = text + line[len(text) :]
    return line.strip(" ")


@pytest.mark.parametrize(
    "script, step",
    [
        (COMPILE, "machine code 1/"),
        ("sys.exit(cli.main(['compile', model, '-o', 'm.o']))", "machine code"),
        ("sys.exit(qopt.main([model, '--target', 'host', '-o', 'm.mlir']))", "vectorize"),
    ],
)
def test_it_names_each_step_and_leaves_no_trace(script, step, tmp_path):
    written = on_terminal(script, tmp_path)
    assert "s: fold-constants" in written and f"s: {step}" in written
    assert "\n" not in written and left_on_screen(written) == ""


def test_ctrl_c_leaves_no_trace(tmp_path):
    script = """if True:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        compiler.assemble = lambda *_: signal.raise_signal(signal.SIGINT)
        sys.argv = ["qnnc", "compile", model, "-o", "m.qnnc"]
        cli.main()
    """
    written = on_terminal(script, tmp_path, status=130)
    assert "compiling" in written and left_on_screen(written) == ""


def test_short_compile_shows_nothing(tmp_path):
    assert on_terminal(f"{COMPILE}; assert 'tqdm' not in sys.modules", tmp_path, "inf") == ""


def test_pipe_gets_nothing():
    assert subprocess.run(command(COMPILE, 0), capture_output=True, check=True).stderr == b""
