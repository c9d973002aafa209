"""A small file that asks for too much is refused before the memory or the time is spent."""

import tracemalloc

import numpy as np
import onnx
import pytest
from commands import compile_complaint
from onnx import helper
from support import ROOT, Graph, assert_same_bits

import qnnc
from qnnc.artifact import limits
from qnnc.dialects import base
from qnnc.frontend.onnx import import_model
from qnnc.frontend.text import parse, to_text

F32 = np.float32
MADE = "limit of 1.0 GiB on all the constants made"
ELEMENTS = "2147483647"
ONE = np.ones((1, 1, 1, 1), F32)


def model_of(build, shape=(1,)):
    g = Graph()
    return g.model(build(g, g.input("x", shape, F32)))


def repeated(step, value, times):
    for _ in range(times):
        value = step(value)
    return value


def frugal_complaint(path):
    tracemalloc.start()
    try:
        message = compile_complaint(path)
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()
    return message


GRAPHS = {
    "input": ((10**6, 10**6), lambda g, x: g.Relu(x), ELEMENTS),
    "rank": ((1,), lambda g, x: g.ConstantOfShape([1] * 99), "at most 32 axes"),
    "run-time": ((1,), lambda g, x: g.Expand(x, [10**5, 10**5]), ELEMENTS),
    "vast": ((1,), lambda g, x: g.ConstantOfShape([2**40, 2**40]), ELEMENTS),
    "filled": ((1,), lambda g, x: g.ConstantOfShape([1024] * 3), MADE),
    "expanded": ((1,), lambda g, x: g.Expand(F32(1), [40000, 40000]), MADE),
    "tiled": ((1,), lambda g, x: g.Tile(F32([[1, 2]]), [30000, 30000]), MADE),
    "range": ((1,), lambda g, x: g.Range(F32(0), F32(2e9), F32(1)), MADE),
    "endless": ((1,), lambda g, x: g.Range(-1e308, 1e308, 1e-300), ELEMENTS),
    "outer": ((1,), lambda g, x: g.Add(np.ones((40000, 1), F32), np.ones(40000, F32)), MADE),
    "padded": ((1,), lambda g, x: g.Pad(F32([1]), [0, 2 * 10**9]), MADE),
    "mirrored": ((1,), lambda g, x: g.Pad(x, [0, 2 * 10**9], mode="edge"), MADE),
    "resized": ((1,), lambda g, x: g.Resize(x, None, None, [2 * 10**9], mode="linear"), MADE),
    "triangle": ((45000, 45000), lambda g, x: g.Trilu(x), MADE),
    "window": (ONE.shape, lambda g, x: g.LRN(x, size=10**8), "at most 16777216 cells"),
    "phases": (ONE.shape, lambda g, x: g.ConvTranspose(x, ONE, strides=[999] * 2), "most 4096"),
    "arena": (
        ONE.shape,
        lambda g, x: g.Conv(x, ONE, pads=[10**6] * 4, strides=[10**6] * 2),
        "the limit is 64 GiB",
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_graph(name, tmp_path):
    shape, build, cause = GRAPHS[name]
    onnx.save(model_of(build, shape), path := tmp_path / "net.onnx")
    assert cause in frugal_complaint(path)


def test_functions_that_double_at_each_level(tmp_path):
    model = model_of(lambda g, x: g.F39(x, domain="own"))
    for level in range(40):
        body = [helper.make_node(f"F{level - 1}", [a], [b], domain="own") for a, b in ("ab", "bc")]
        model.functions.append(helper.make_function("own", f"F{level}", ["a"], ["c"], body, []))
    onnx.save(model, path := tmp_path / "net.onnx")
    assert "more than 1,000,000 nodes" in frugal_complaint(path)


def function(type, *lines):
    return "\n".join([f"func.func @main() -> {type} {{", *lines, f"func.return %c : {type}", "}"])


BIG = "tensor<2000000000xf32>"
SUMS = "*".join(["(a+b+c+d+e+f)"] * 60)
TEXTS = {
    "splat": (function(BIG, f"%c = arith.constant dense<1.0> : {BIG}"), MADE),
    "hex": (function(BIG, f'%c = arith.constant dense<"0x00000000"> : {BIG}'), MADE),
    "folded": (
        function(
            BIG,
            "%one = arith.constant dense<1.0> : tensor<f32>",
            '%c = "nn.broadcast"(%one) <{shape = array<i64: 2000000000>}>',
            f": (tensor<f32>) -> {BIG}",
        ),
        MADE,
    ),
    "formula": (f'func.func @main(%x: tensor<?xf32, ["{SUMS}"]>) {{ func.return }}', "not a size"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text(name, tmp_path):
    text, cause = TEXTS[name]
    (path := tmp_path / "net.mlir").write_text(text)
    assert cause in frugal_complaint(path)


@pytest.fixture
def one_mebibyte(monkeypatch):
    monkeypatch.setattr(limits, "_FREE_BYTES", 2**20)


@pytest.mark.usefixtures("one_mebibyte")
def test_constants_count_together():
    def negations(count):
        return model_of(lambda g, x: repeated(g.Neg, g.ConstantOfShape([2**16]), count))

    def splats(count):
        type = "tensor<65536xf32>"
        return "".join(f"%c{n} = arith.constant dense<1.0> : {type}\n" for n in range(count))

    import_model(negations(2))
    parse(splats(3), "text")
    with pytest.raises(qnnc.UnsupportedError, match="all the constants made"):
        import_model(negations(5))
    with pytest.raises(qnnc.ModelError, match="all the constants made"):
        parse(splats(5), "text")


@pytest.mark.usefixtures("one_mebibyte")
def test_stored_weights_pass_the_limit_however_many_layers_share_them():
    def build(g, x):
        weights = g.Identity(np.eye(256, dtype=F32))
        return repeated(lambda x: g.MatMul(x, g.Transpose(weights)), x, 60)

    x = np.arange(256, dtype=F32)[None]
    model = qnnc.compile(model_of(build, x.shape), "reference")
    assert_same_bits(model.run({"x": x}), [x])


def test_ops_of_one_node(monkeypatch):
    monkeypatch.setattr("qnnc.frontend.emit.emitter.MAX_OPS_FOR_A_NODE", 50)
    shrink = model_of(lambda g, x: g.Resize(x, None, None, [1], mode="linear", antialias=1), (999,))
    with pytest.raises(qnnc.UnsupportedError, match="limit of 50 ops"):
        import_model(shrink)
    import_model(model_of(lambda g, x: g.Split(x, outputs=99, num_outputs=99)[0], (99,)))


def test_slow_product_of_constants_is_left_to_run_time():
    def text(size):
        square = lambda g, x: g.MatMul(*[g.Expand(F32(1), [size, size])] * 2)  # noqa: E731
        return to_text(import_model(model_of(square)))

    assert "nn." not in text(8)
    assert "nn." in text(1000)


def test_formula_that_explodes_is_computed_at_run_time():
    def build(g, x):
        return repeated(lambda size: g.Mul(size, size), g.ReduceSum(g.Shape(x)), 4)

    model = qnnc.compile(model_of(build, tuple("abcde")), "reference")
    assert model.run({"x": np.zeros((1, 2, 1, 1, 1), F32)})[0].item() == 6**16


def test_page_states_the_limits():
    page = (ROOT / "docs" / "files.md").read_text()
    stated = {name: getattr(limits, name) for name in dir(limits) if name.startswith("MAX_")}
    assert f"{stated.pop('MAX_ARENA_BYTES') >> 30} GiB" in page
    for limit in (*stated.values(), base.MAX_ELEMENTS, base.MAX_RANK):
        assert f" {limit:,} " in page
