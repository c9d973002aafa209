"""Every command takes a TFLite file, and its sizes and variables work as they do elsewhere."""

import ctypes
import pickle

import numpy as np
import pytest
from c_libraries import OK, pointers, program
from commands import complaint, qnnc_command, qopt_command
from support import DIGITS, assert_same_bits, slow
from tflite_cases import FLOAT, I8, Draw, weights_and_bias, written
from tflite_oracles import litert
from tflite_writer import Writer

import qnnc


def small_network(shape):
    m, draw, source = Writer(), Draw(0), (0.03, -5)
    x, options = m.input(shape, I8, source), {"strideH": 1, "strideW": 1}
    operands = weights_and_bias(m, draw, I8, source, [8, 3, 3, 8], 0, True)
    y = m.op("CONV_2D", [x, *operands], (I8, (0.04, 3)), **options)
    return m.finish(m.op("ADD", [x, y], (I8, (0.051, -9))))


@pytest.fixture(params=["plain", slow("with variables")])
def files(request, tmp_path):
    """The model, its inputs, and the outputs of a first run."""
    if request.param == "plain":
        data, x = small_network([1, 4, 4, 8]), Draw(1).array((1, 4, 4, 8), I8)
    else:
        data, ((x,), _) = written("lstm-int8", 0)
    (model := tmp_path / "net.tflite").write_bytes(data)
    np.savez(inputs := tmp_path / "in.npz", t0=x)
    return model, inputs, qnnc.compile(model, "reference").run(x)


def outputs_of(model, inputs):
    outputs = inputs.with_name("out.npz")
    assert qnnc_command("run", model, "--inputs", inputs, "--outputs", outputs) == 0
    return [*np.load(outputs).values()]


@pytest.mark.parametrize("made", [None, "net.qnnc", "net.mlir", slow("net.so")])
def test_run(made, files, capsys):
    model, inputs, expected = files
    path = model.with_name(made) if made else model
    if made == "net.mlir":
        assert qopt_command(model, "--stop-after", "qnn", "-o", path) == 0
    elif made:
        assert qnnc_command("compile", model, "-o", path) == 0
        assert qnnc_command("inspect", path) == 0
        assert "t0" in capsys.readouterr().out
    assert_same_bits(outputs_of(path, inputs), expected)


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("inspect", "of which 0 in float"),
        ("verify --target host", "matches the reference"),
        slow("verify --target host --data in.npz", "matches the reference"),
        slow("bench --runs 1", "best"),
        slow("bench --runs 1 --profile", "GMAC/s"),
        slow("bench --runs 1 --profile --inputs in.npz", "GMAC/s"),
        slow("tune --budget 1 -o log.jsonl", "workload(s)"),
    ],
)
def test_a_report(command, printed, files, capsys, monkeypatch):
    monkeypatch.chdir(files[0].parent)
    name, *options = command.split()
    assert qnnc_command(name, files[0], *options) == 0
    assert printed in capsys.readouterr().out


def test_qopt_checks_each_pass(files):
    model, inputs, _ = files
    options = "--check-each", inputs, "--stop-after", "linalg", "-o", model.with_suffix(".mlir")
    assert qopt_command(model, *options) == 0


def test_the_quantizer_is_for_onnx_alone(files):
    model, inputs, _ = files
    output = model.with_suffix(".onnx")
    for command in (("quantize", model, "-o", output), ("verify", model, "--against", DIGITS)):
        assert "is a TFLite model" in complaint(qnnc_command, *command, "--data", inputs)


@pytest.mark.parametrize("target", ["reference", slow("host")])
def test_a_size_of_minus_1_is_symbolic(target, tmp_path):
    (path := tmp_path / "net.tflite").write_bytes(data := small_network([-1, -1, -1, 8]))
    model = qnnc.compile(path, target, compile_at_run=False)
    assert model.inputs[0].shape == ("t0_0", "t0_1", "t0_2", 8)
    for shape in ((1, 1, 1, 8), (3, 5, 9, 8)):
        x = Draw(2).array(shape, I8)
        assert_same_bits(model.run(x), litert(data, [x])[0])
    assert qnnc.compile(path, target, shapes={"t0": (2, 3, 4, 8)}).outputs[0].shape == (2, 3, 4, 8)


@pytest.fixture
def counter(tmp_path):
    """Adds its input to a variable that starts at 10."""

    def handle(writer):
        return writer.op("VAR_HANDLE", [], ("resource",), sharedName="total")

    def initialize(inner):
        inner.op("ASSIGN_VARIABLE", [handle(inner), np.float32([10])])
        return []

    m = Writer()
    m.op("CALL_ONCE", [], initSubgraphIndex=m.subgraph(initialize))
    old = m.op("READ_VARIABLE", [handle(m)], m.tensor([1], FLOAT))
    total = m.op("ADD", [old, m.input([1], FLOAT)], (FLOAT,))
    m.op("ASSIGN_VARIABLE", [handle(m), total])
    (path := tmp_path / "counter.tflite").write_bytes(m.finish(total, infers_shapes=False))
    return path


ONE = np.float32([1])


def totals(runner, count=2):
    return [each.item() for _ in range(count) for each in runner.run(ONE)]


def test_variables_start_fresh_in_a_run_and_persist_in_a_stream(counter, tmp_path):
    compiled = qnnc.compile(counter)
    compiled.save(tmp_path / "net.qnnc")
    for model in (compiled, qnnc.load(tmp_path / "net.qnnc"), pickle.loads(pickle.dumps(compiled))):
        stream, fork = model.stream(), model.stream()
        assert (stream.inputs, stream.outputs) == (model.inputs, model.outputs)
        assert totals(stream) == [11, 12]
        assert totals(model) == [11, 11]
        fork.state = stream.state
        stream.reset()
        assert totals(stream) + totals(fork) == [11, 12, 13, 14]


@pytest.mark.slow
def test_variables_persist_in_a_stream_of_a_c_library(counter, tmp_path):
    program("cc")
    qnnc.export(counter, tmp_path / "net.so")
    library, context, stream = ctypes.CDLL(tmp_path / "net.so"), *map(ctypes.c_void_p, (0, 0))
    assert library.net_create(1, ctypes.byref(context)) == OK
    assert library.net_stream_new(ctypes.byref(stream)) == OK
    total = np.float32([0])
    arrays = [pointers(each.ctypes.data, None, None) for each in (ONE, total)]
    for expected in (11, 12):
        assert library.net_stream_step(stream, context, None, *arrays) == OK
        assert total == expected
    library.net_stream_free(stream)
    library.net_destroy(context)
    assert totals(qnnc.load(tmp_path / "net.so").stream()) == [11, 12]
