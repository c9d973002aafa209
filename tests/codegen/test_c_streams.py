"""The streams of a C library."""

import ctypes
import sys

import numpy as np
import onnx
import pytest
from c_libraries import OK, build, execute, launcher, pointers, program
from commands import complaint, qnnc_command
from stateful_models import F32, STATE, counter, decoder, running_sum
from support import DATA, assert_same_bits, slow

import qnnc
from qnnc.tools import cli

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="builds Linux programs")


@pytest.mark.parametrize("target", ["host", slow("arm-neon")])
def test_a_program_keeps_a_cache(target, tmp_path):
    command, library = launcher(target), tmp_path / "net.o"
    onnx.save(decoder(), source := tmp_path / "net.onnx")
    options = "-o", str(library), "--target", target, "--state", "step=next"
    assert cli.main(["compile", str(source), *options]) == 0
    result = execute([*command, build(tmp_path, target, DATA / "stream_driver.c", library)])
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(("source", "sizes"), [(running_sum(2), None), (counter(), [2, -1])])
def test_a_library_streams_as_python_does(source, sizes, tmp_path):
    program("cc")
    qnnc.export(source, tmp_path / "net.so", state=STATE)
    library, context, stream = ctypes.CDLL(tmp_path / "net.so"), *map(ctypes.c_void_p, (0, 0))
    assert library.net_create(1, ctypes.byref(context)) == OK
    assert library.net_stream_new(ctypes.byref(stream)) == OK
    expected = qnnc.compile(source, "reference").stream(STATE)
    x, y = np.arange(6, dtype=F32).reshape(2, 3), np.empty((2, 3), F32)
    arrays = sizes and (ctypes.c_int64 * 2)(*sizes), pointers(x.ctypes.data, None)
    for _ in range(3):
        outputs = pointers(y.ctypes.data, y.ctypes.data)  # of which the state's is ignored
        assert library.net_stream_step(stream, context, *arrays, outputs) == OK
        assert_same_bits([y], expected.run(x))
    library.net_stream_free(stream)
    library.net_destroy(context)


@pytest.mark.slow
def test_a_stream_builds_for_32_bits(tmp_path):
    header = qnnc.export(running_sum(), tmp_path / "net.o", "hexagon-hvx", state=STATE)
    assert "// input 1 follows output 0" in header.read_text()
    assert b"calloc" not in (tmp_path / "net.o").read_bytes()


@pytest.mark.parametrize(
    ("output", "state", "message"),
    [("net.o", "state=y", "names the output 'y'"), ("net.qnnc", "state=stateN", "model.stream")],
)
def test_a_wrong_state_is_refused(output, state, message, tmp_path):
    onnx.save(running_sum(), source := tmp_path / "net.onnx")
    options = "-o", tmp_path / output, "--state", state
    assert message in complaint(qnnc_command, "compile", source, *options)


def test_a_cache_of_a_fixed_length_gives_no_streams(tmp_path):
    shapes = {"ids": (1, 1), "past_key_values.0.key": (1, 4)}
    assert "stream" not in qnnc.export(decoder(), tmp_path / "net.o", shapes=shapes).read_text()
