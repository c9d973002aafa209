"""A run-time index that is out of range fails the run, on every target and in every form."""

import ctypes
from functools import reduce

import numpy as np
import onnx
import pytest
from c_libraries import OK, execute, export_driver, launcher, open_library, pointers
from gpus import DP4A, VULKAN, compile_for_gpu
from runnable import compile_runnable
from support import Graph, assert_same_bits, random_array, run_onnx_runtime, slow
from test_selected_rows import SIZE, Head, feeds

import qnnc
from qnnc.codegen.targets import GPU_TARGETS
from qnnc.runtime import bounds_checking
from qnnc.tools import cli, qopt

F32, I32, I64 = np.float32, np.int32, np.int64
LOWEST, HIGHEST = np.iinfo(I64).min, np.iinfo(I64).max
INDEX_OUT_OF_RANGE = 6
WORDS = 'wörds "\\'
TABLE = random_array(np.random.default_rng(0), (50, 4), "int8")
on_both_targets = pytest.mark.parametrize("target", ["reference", "host"])


def compile_for(source, target):
    return (compile_for_gpu if target in GPU_TARGETS else compile_runnable)(source, target)


def message(node, index, first, last):
    return f"node {node!r}: index {index} is out of range; it must be from {first} to {last}"


def assert_refuses(model, feed, *details):
    with pytest.raises(qnnc.InputError) as caught:
        model.run(feed)
    assert str(caught.value) == message(*details)


def embedding():
    """A quantized table, whose gather the rewrites move, and then an axis of symbolic size."""
    g = Graph()
    ids, token = g.input("ids", ("batch", "length"), I64), g.input("token", (), I32)
    words = g.Gather(g.dq(TABLE, 0.5, np.int8(3)), ids, name=WORDS)
    return g.model(g.Gather(words, token, axis=1, name="pick"))


def feed_of(length=37, token=0, strays=()):
    ids = np.resize(np.arange(-50, 50, 3, I64), (2, length))
    ids[0, :2] = -50, 49
    for position, index in strays:
        ids.flat[position] = index
    return {"ids": ids, "token": np.array(token, I32)}


def assert_checks_embedding(model):
    assert [spec.shape for spec in model.outputs] == [("batch", 4)]
    assert_refuses(model, feed_of(strays=[(-1, 50)]), WORDS, 50, -50, 49)
    assert_refuses(model, feed_of(5, token=-6), "pick", -6, -5, 4)
    # The first node that fails is named, and every target names the same one of its indices.
    several = [(3, 2**32), (20, LOWEST), (21, -(2**32)), (70, HIGHEST)]
    assert_refuses(model, feed_of(token=37, strays=several), WORDS, -(2**32), -50, 49)
    good = feed_of(token=-37)
    assert_same_bits(model.run(good), run_onnx_runtime(embedding(), good))


@pytest.mark.parametrize(
    "target",
    ["reference", "host", "arm-neon", DP4A, slow(VULKAN)]
    + [slow(name) for name in ("generic", "x86-avxvnni", "arm-i8mm", "hexagon-hvx", "cuda-sm90")],
)
def test_every_target(target):
    assert_checks_embedding(compile_for(embedding(), target))


def test_saved_and_loaded_behind_guard_pages(tmp_path, monkeypatch):
    qnnc.compile(embedding()).save(tmp_path / "net.qnnc")
    monkeypatch.setenv(bounds_checking.VARIABLE, "1")
    assert_checks_embedding(qnnc.load(tmp_path / "net.qnnc"))


@pytest.mark.parametrize("stage", ["qnn", "linalg", slow("loops"), slow("llvm")])
def test_text_of_each_stage(stage, tmp_path):
    source, printed = tmp_path / "net.onnx", tmp_path / "net.mlir"
    onnx.save(embedding(), source)
    assert qopt.main([str(source), "--target=host", f"--stop-after={stage}", f"-o{printed}"]) == 0
    assert_checks_embedding(qnnc.compile(printed))


def test_fixed_sizes():
    model = qnnc.compile(embedding(), shapes={"ids": (2, 5)})
    assert_refuses(model, feed_of(5, token=5), "pick", 5, -5, 4)


def test_the_command_keeps_its_old_output(tmp_path, capsys):
    source, inputs, outputs = (tmp_path / name for name in ("net.onnx", "in.npz", "out.npz"))
    onnx.save(embedding(), source)
    np.savez(inputs, **feed_of(strays=[(9, 30522)]))
    outputs.write_text("old")
    assert cli.main(["run", str(source), f"--inputs={inputs}", f"--outputs={outputs}"]) == 1
    assert message(WORDS, 30522, -50, 49) in capsys.readouterr().err
    assert outputs.read_text() == "old"


def test_c_library(tmp_path):
    net, context = open_library(embedding(), tmp_path / "net.so"), ctypes.c_void_p()
    net.net_index_error.restype = ctypes.c_char_p
    assert net.net_create(1, ctypes.byref(context)) == OK
    assert not net.net_output(1)
    assert net.net_index_error(context) is net.net_index_error(None) is None
    assert net.net_status_message(INDEX_OUT_OF_RANGE) == b"an index is out of range"
    sizes, output = (ctypes.c_int64 * 2)(2, 37), np.empty((2, 4), F32)

    def run(feed):
        inputs = pointers(*(each.ctypes.data for each in feed.values()))
        status = net.net_run(context, sizes, inputs, pointers(output.ctypes.data))
        return status, (net.net_index_error(context) or b"").decode()

    assert run(feed_of(token=37, strays=[(4, 2**32)])) == (
        INDEX_OUT_OF_RANGE,
        f"node {WORDS!r}: an index is out of range; it must be from -50 to 49",
    )
    assert run(feed_of(token=37)) == (
        INDEX_OUT_OF_RANGE,
        "node 'pick': an index is out of range; it must be from -length to length - 1",
    )
    assert run(feed_of()) == (OK, "")
    assert_same_bits([output], run_onnx_runtime(embedding(), feed_of()))
    net.net_destroy(context)


@pytest.mark.parametrize("target", ["host", slow("arm-neon")])
def test_c_library_with_padded_outputs(target, tmp_path):
    g = Head()
    source = g.model(g.Gather(g.Gather(TABLE, g.input("ids", (SIZE,), I32)), g.numbers))
    command = [*launcher(target), export_driver(tmp_path, source, target), "", ""]
    bad, good = ({**feeds()[2], "ids": np.arange(SIZE, dtype=I32) + first} for first in (39, 38))
    result = execute(command, b"".join(map(bytes, [*bad.values(), *good.values()])))
    (expected,) = run_onnx_runtime(source, good)
    assert result.stderr.decode() == f"{INDEX_OUT_OF_RANGE}\n{OK} {len(expected)}x4\n"
    assert result.stdout == expected.tobytes()


@on_both_targets
def test_gather_elements_and_gather_nd(target):
    g = Graph()
    x, i, j = (
        g.input(*each) for each in [("x", (2, 3), F32), ("i", (2, 1), I32), ("j", (2,), I64)]
    )
    source = g.model(g.GatherElements(x, i, axis=1, name="elements"), g.GatherND(x, j, name="nd"))
    model = qnnc.compile(source, target)
    good = {"x": F32([[1, 2, 3], [4, 5, 6]]), "i": I32([[-3], [2]]), "j": I64([-2, 2])}
    assert_refuses(model, {**good, "i": I32([[3], [0]])}, "elements", 3, -3, 2)
    assert_refuses(model, {**good, "j": I64([2, 0])}, "nd", 2, -2, 1)
    assert_refuses(model, {**good, "j": I64([0, LOWEST])}, "nd", LOWEST, -3, 2)
    assert_same_bits(model.run(good), run_onnx_runtime(source, good))


def test_fused_embedding_takes_no_negative_id():
    g, table = Graph(), TABLE.view(np.uint8)
    ids, segments = (g.input(name, (1, 2), I32) for name in ("ids", "segments"))
    operands = table, table, table[:2], table[0], table[1], None, *F32([1] * 5), *np.uint8([0] * 5)
    embedded, _ = g.QEmbedLayerNormalization(
        ids, segments, *operands, outputs=2, name="embed", domain="com.microsoft"
    )
    model = qnnc.compile(g.model(embedded), "reference")
    good = {"ids": I32([[0, 49]]), "segments": I32([[0, 1]])}
    assert_refuses(model, {**good, "ids": I32([[0, -1]])}, "embed", -1, 0, 49)
    assert_refuses(model, {**good, "segments": I32([[2, 0]])}, "embed", 2, 0, 1)
    assert model.run(good)[0].shape == (1, 2, 4)


@on_both_targets
def test_positions_that_are_computed_from_the_ids(target):
    """As RoBERTa has them, so that the length alone does not say whether they fit."""
    g = Graph()
    mask = g.input("mask", (1, "length"), I64)
    positions = g.Add(g.Mul(g.CumSum(mask, I64(1)), mask), I64(1))
    model = qnnc.compile(g.model(g.Gather(TABLE, positions, name="positions")), target)
    assert_refuses(model, {"mask": np.ones((1, 49), I64)}, "positions", 50, -50, 49)
    assert model.run({"mask": I64([[1] * 48 + [0] * 12])})[0].shape == (1, 60, 4)


def test_a_range_that_starts_below_the_axis():
    g = Graph()
    length = g.Gather(g.Shape(g.input("x", ("length",), F32)), I64(0))
    positions = g.Add(g.Range(I64(0), length, I64(1)), I64(-51))
    model = qnnc.compile(g.model(g.Gather(TABLE, positions, name="positions")), "reference")
    assert_refuses(model, {"x": np.zeros(3, F32)}, "positions", -51, -50, 49)


@pytest.mark.parametrize("target", ["reference", slow("host")])
@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND"])
def test_only_real_rows_are_checked(op, target):
    """The padding is box 0 of image 0, which no real row is, and its index is out of range."""
    g = Head()
    table = g.Add(np.arange(2 * SIZE, dtype=I64), g.input("shift", (), I64))
    box = g.Add(g.Mul(g.Gather(g.rows, 0, axis=1), I64(SIZE)), g.numbers)
    indices = g.Where(g.Equal(box, I64(0)), I64(1000), g.Gather(table, box))
    indices = g.Unsqueeze(indices, [1]) if op == "GatherND" else indices
    source = g.model(getattr(g, op)(TABLE[:, 0], indices, name="fetch"))
    model = qnnc.compile(source, target)
    for feed in feeds()[:3]:
        feed["scores"][0, :, 0], feed["shift"] = 0, np.array(0, I64)
        assert_same_bits(model.run(feed), run_onnx_runtime(source, feed))
    with pytest.raises(qnnc.InputError, match=r"node 'fetch': index [5-7]\d is out of range"):
        model.run({**feed, "shift": np.array(50, I64)})


@pytest.mark.parametrize("target", ["host", slow(VULKAN)])
def test_more_checks_than_one_kernel_joins(target):
    g, names = Graph(), [f"i{number}" for number in range(8)]
    rows = [g.Gather(TABLE, g.input(name, (1,), I32), name=name + "!") for name in names]
    model = compile_for(g.model(reduce(g.Max, rows)), target)
    good = dict.fromkeys(names, I32([7]))
    for name in names:
        assert_refuses(model, {**good, name: I32([-51])}, name + "!", -51, -50, 49)
    assert_same_bits(model.run(good), [TABLE[7:8]])


@on_both_targets
def test_the_builder_checks_on_request(target):
    b = qnnc.Builder()
    module = b.build(b.gather(TABLE, b.input("i", (2,), "uint8"), check=True))
    model = qnnc.compile(module, target)
    with pytest.raises(qnnc.InputError, match=r"^index 255 is out of range; .* from -50 to 49$"):
        model.run({"i": np.uint8([255, 50])})
    assert_same_bits(model.run({"i": np.uint8([49, 0])}), [TABLE[[49, 0]]])
