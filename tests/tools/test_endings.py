"""Signals, and standard streams that are closed or full."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import DATA, DIGITS

import qnnc

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses signals and a shell")

SAVED = DATA / "formats" / "digits-v1.qnnc"
TEXT = DATA / "formats" / "layers-v1.mlir"
QNNC, QOPT = ([sys.executable, "-m", f"qnnc.tools.{name}"] for name in ("cli", "qopt"))


def python(script, *arguments, **options):
    # The tests themselves may have been started with these ignored, as by nohup.
    defaults = """if True:
        import os, signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
    """
    command = [sys.executable, "-c", f"{defaults}\n{script}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


def shell(line, *command, **environment):
    """`line` runs the command as "$@"."""
    return subprocess.run(
        ["sh", "-c", line, "sh", *command],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


INTERRUPTED_IMPORT = """
class Interrupter:
    def find_spec(self, name, *_):
        if name == sys.argv[1]:
            signal.raise_signal(signal.SIGINT)

sys.meta_path.insert(0, Interrupter())
"""


@pytest.mark.parametrize(
    ("command", "module"),
    [("cli", "argparse"), ("cli", "importlib.metadata"), ("qopt", "argparse"), ("qopt", "xdsl")],
)
def test_ctrl_c_during_start_up(command, module):
    start = f"from qnnc.tools.{command} import main; sys.exit(main())"
    result = python(f"{INTERRUPTED_IMPORT}\n{start}", module)
    assert (result.returncode, result.stderr) == (130, "")


@pytest.mark.parametrize(
    ("line", "command", "message"),
    [
        ('"$@" >&-', [*QNNC, "inspect", SAVED], "qnnc: error: cannot write the output: Bad file"),
        ('"$@" >&-', [*QNNC, "--help"], "qnnc: error: cannot write the output: Bad file"),
        ('"$@" >&-', [*QOPT, TEXT], "qopt: error: cannot write the output: Bad file"),
        ('"$@" <&-', QOPT, "qopt: error: cannot read the standard input: Bad file"),
    ],
)
def test_closed_stream_is_a_short_message(line, command, message):
    result = shell(line, *command)
    assert (result.returncode, result.stderr) == (1, f"{message} descriptor\n")


def test_command_that_prints_nothing_needs_no_streams(tmp_path):
    images, outputs = np.ones((2, 1, 8, 8), np.float32), tmp_path / "out.npy"
    np.save(tmp_path / "in.npy", images)
    run = "run", DIGITS, "--target", "reference", "--inputs", tmp_path / "in.npy"
    assert shell('"$@" <&- >&- 2>&-', *QNNC, *run, "--outputs", outputs).returncode == 0
    (expected,) = qnnc.compile(DIGITS, "reference").run(images[:1])
    assert np.load(outputs).tolist() == 2 * expected.tolist()


@pytest.mark.parametrize("command", [[*QNNC, "--help"], [*QOPT, "--version"], [*QOPT, TEXT]])
def test_broken_pipe_is_silent(command):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.parametrize("command", [[*QOPT, TEXT], [*QNNC, "quantize", "--help"]])
def test_short_write_is_an_error(command, tmp_path):
    environment = {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    result = shell('ulimit -f 1; "$@" > "$OUT"', *command, OUT=str(tmp_path / "out"), **environment)
    assert result.returncode == 1
    assert result.stderr.endswith(": error: cannot write the output: File too large\n")


def test_pipe_that_does_not_block_gets_everything(tmp_path):
    b = qnnc.Builder()
    table = np.random.default_rng(0).integers(0, 256, 200_000).astype(np.uint8)
    (path := tmp_path / "m.mlir").write_text(
        str(b.build(b.gather(table, b.input("x", (2,), "i4"))))
    )
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen([*QOPT, path], stdout=writer, env=environment) as process:
        os.close(writer)
        with os.fdopen(reader) as pipe:
            assert table.tobytes().hex().upper() in pipe.read()
    assert process.returncode == 0


def signalled(at, number):
    """The start of a script that signals itself on reaching a function of `os`."""
    return f"""
def stop(*arguments, original=os.{at}):
    os.kill(os.getpid(), {number:d})
    return original(*arguments)

os.{at} = stop
"""


SAVE = "import qnnc; qnnc.compile(sys.argv[1]).save('out.qnnc')"
COMMAND = "from qnnc.tools.cli import main; sys.exit(main())"


@pytest.fixture
def model(tmp_path_factory, tmp_path, monkeypatch):
    """The current folder holds an old output. The cache is off, because it saves too."""
    b = qnnc.Builder()
    path = tmp_path_factory.mktemp("model") / "m.mlir"
    path.write_text(str(b.build(b.relu(b.input("x", (2,), "int8"), 0))))
    monkeypatch.setenv("QNNC_CACHE_BYTES", "0")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out.qnnc").write_text("old")
    return path


def files_here():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("at", "number", "system"),
    [
        ("fsync", signal.SIGTERM, "vars(os).pop('O_TMPFILE', None)"),
        ("replace", signal.SIGHUP, ""),
    ],
)
def test_signal_during_a_save(at, number, system, model):
    assert python(f"{system}\n{signalled(at, number)}\n{SAVE}", model).returncode == -number
    assert files_here() == {"out.qnnc": b"old"}


@pytest.mark.parametrize(
    ("output", "number", "status"),
    [("net.o", signal.SIGTERM, -signal.SIGTERM), ("out.qnnc", signal.SIGINT, 130)],
)
def test_signal_during_a_command(output, number, status, model):
    result = python(signalled("replace", number) + COMMAND, "compile", model, "-o", output)
    assert (result.returncode, result.stderr) == (status, "")
    assert files_here() == {"out.qnnc": b"old"}


def test_signal_during_the_save_of_another_thread(model, tmp_path):
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_RDWR))
    except (AttributeError, OSError):
        pytest.skip("every file here needs a name")
    in_thread = f"import threading; threading.Thread(target=exec, args=[{SAVE!r}, vars()]).start()"
    result = python(signalled("fsync", signal.SIGTERM) + in_thread, model)
    assert result.returncode == -signal.SIGTERM
    assert files_here() == {"out.qnnc": b"old"}


def test_handlers_of_the_program_stay(model):
    handlers = """
import faulthandler
faulthandler.register(signal.SIGHUP)
signal.signal(signal.SIGTERM, lambda *_: print("handled"))
"""
    after = "signal.raise_signal(signal.SIGHUP)"
    result = python(f"{handlers}{signalled('fsync', signal.SIGTERM)}\n{SAVE}\n{after}", model)
    assert (result.returncode, result.stdout) == (0, "handled\n")
    assert qnnc.load("out.qnnc").run(np.int8([-1, 1]))[0].tolist() == [0, 1]


def test_save_where_links_are_forbidden(model, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    qnnc.compile(model).save("out.qnnc")
    assert qnnc.load("out.qnnc").run(np.int8([-1, 1]))[0].tolist() == [0, 1]
