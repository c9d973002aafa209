"""One compiled model for all sizes, with the bits of the model compiled for each."""

import logging

import numpy as np
import onnx
import pytest
from model_kinds import pooled_image
from support import (
    DIGITS,
    Graph,
    assert_same_bits,
    on_native_targets,
    random_array,
    run_onnx_runtime,
    slow,
)

import qnnc
from qnnc import compiler
from qnnc.tools import qopt

F32, I64 = np.float32, np.int64
WIDTH, HEADS, LONGEST = 32, 2, 70


def ints(*values):
    return np.array(values, I64)


def size(g, x, axis):
    return g.Gather(g.Shape(x), I64(axis))


def shape(g, *sizes):
    parts = (g.Unsqueeze(each, ints(0)) if isinstance(each, str) else ints(each) for each in sizes)
    return g.Concat(*parts, axis=0)


def encoder(names=("batch", "length"), mask_names=("batch", "length")):
    """A dynamically quantized attention block, with the shape arithmetic that PyTorch exports."""
    random, g = np.random.default_rng(0), Graph()
    ids, mask = g.input("ids", names, I64), g.input("mask", mask_names, I64)
    batch, length = size(g, ids, 0), size(g, ids, 1)
    positions = g.Slice(np.arange(LONGEST)[None], ints(0), g.Unsqueeze(length, ints(0)), ints(1))
    x = g.Add(
        g.Gather(random_array(random, (50, WIDTH), F32), ids),
        g.Gather(random_array(random, (LONGEST, WIDTH), F32), positions),
    )
    # Folded by NumPy in one build and computed in the other, this would differ in its last bits.
    angles = g.Cast(g.Range(I64(0), length, I64(1)), to=onnx.TensorProto.FLOAT)
    x = g.Add(x, g.Unsqueeze(g.Tanh(g.Mul(angles, F32(0.03))), ints(1)))
    x = g.LayerNormalization(x, np.ones(WIDTH, F32))

    def project(x):
        stored, scale, zero_point = g.DynamicQuantizeLinear(x, outputs=3)
        weights = random.integers(-64, 64, (WIDTH, WIDTH), np.int8)
        sums = g.Cast(g.MatMulInteger(stored, weights, zero_point), to=onnx.TensorProto.FLOAT)
        return g.Mul(sums, g.Mul(scale, F32(0.004)))

    def heads(order):
        return g.Transpose(g.Reshape(project(x), shape(g, batch, length, HEADS, -1)), perm=order)

    wanted = shape(g, batch, -1, length, length)
    ones = g.ConstantOfShape(g.Shape(wanted), value=onnx.numpy_helper.from_array(ints(1)))
    wanted = g.Where(g.Equal(wanted, g.Mul(ones, I64(-1))), ones, wanted)
    is_masked = g.Expand(g.Equal(g.Unsqueeze(mask, ints(1, 2)), I64(0)), wanted)
    scores = g.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1]))
    weights = g.Softmax(g.Where(is_masked, np.finfo(F32).min, scores))
    mixed = g.Transpose(g.MatMul(weights, heads([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    y = g.Add(project(g.Reshape(mixed, shape(g, batch, length, WIDTH))), x)
    return g.model(y, g.ReduceMean(y, ints(1), keepdims=0))


def tokens(batch, length):
    random = np.random.default_rng(length)
    mask = np.arange(length) <= random.integers(0, length, (batch, 1))
    return {"ids": random.integers(0, 50, (batch, length)), "mask": mask.astype(I64)}


def shapes_of(inputs):
    return {name: array.shape for name, array in inputs.items()}


def assert_close(actual, expected, tolerance):
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        difference = np.linalg.norm(ours.astype(float) - theirs)
        assert difference <= tolerance * np.linalg.norm(theirs)


@pytest.fixture(scope="module")
def saved_encoder(tmp_path_factory):
    path = tmp_path_factory.mktemp("symbolic") / "encoder.qnnc"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QNNC_CACHE_DIR", str(path.parent))
        qnnc.compile(encoder()).save(path)
    return path


def test_a_saved_model_serves_every_length(saved_encoder):
    model, source = qnnc.load(saved_encoder, threads=2), encoder()
    assert [spec.shape for spec in model.inputs] == [("batch", "length")] * 2
    assert [spec.shape for spec in model.outputs] == [("batch", "length", WIDTH), ("batch", WIDTH)]
    for length in np.random.default_rng(0).permutation(LONGEST) + 1:
        inputs = tokens(1 + length % 5, length)
        assert_close(model.run(inputs), run_onnx_runtime(source, inputs), 0.01)


@pytest.mark.parametrize("batch, length", [(1, 1), (2, 7), (1, 16), (3, 29), (2, LONGEST)])
def test_the_bits_are_those_of_the_specialized_model(saved_encoder, batch, length):
    inputs = tokens(batch, length)
    specialized = qnnc.compile(encoder(), shapes=shapes_of(inputs))
    assert all(spec.is_fixed for spec in (*specialized.inputs, *specialized.outputs))
    assert_same_bits(qnnc.load(saved_encoder).run(inputs), specialized.run(inputs))


@pytest.mark.parametrize("stage", ["qnn", "linalg", slow("loops"), slow("llvm")])
def test_text_from_each_stage_stays_symbolic(saved_encoder, stage, tmp_path):
    onnx.save(encoder(), source := tmp_path / "encoder.onnx")
    path = tmp_path / "encoder.mlir"
    assert qopt.main([str(source), "--stop-after", stage, "-o", str(path)]) == 0
    inputs = tokens(3, 21)
    assert_same_bits(qnnc.compile(path).run(inputs), qnnc.load(saved_encoder).run(inputs))


def test_the_reference_takes_any_size(saved_encoder):
    reference, native = qnnc.compile(encoder(), "reference"), qnnc.load(saved_encoder)
    for inputs in (tokens(2, 5), tokens(1, 33)):
        assert_close(native.run(inputs), reference.run(inputs), 0.01)


@pytest.mark.parametrize(
    "inputs, message",
    [
        (tokens(1, LONGEST + 1), f"needs length <= {LONGEST}, but length is {LONGEST + 1}"),
        (tokens(2, 5) | {"mask": tokens(2, 6)["mask"]}, "'mask' has length = 6, and input 'ids'"),
        (tokens(2, 5) | {"mask": tokens(1, 5)["mask"]}, "'mask' has batch = 1, and input 'ids'"),
        ({"ids": np.zeros((1, 0), I64), "mask": np.zeros((1, 0), I64)}, "empty, as length is 0"),
    ],
)
def test_sizes_that_the_model_cannot_take(saved_encoder, inputs, message):
    for model in (qnnc.load(saved_encoder), qnnc.compile(encoder(), "reference")):
        with pytest.raises(qnnc.InputError, match=message):
            model.run(inputs)


def test_some_sizes_can_be_fixed():
    model = qnnc.compile(encoder(), "reference", shapes={"ids": (1, None)})
    assert [spec.shape for spec in model.inputs] == [(1, "length")] * 2
    assert model.run(tokens(1, 9))[0].shape == (1, 9, WIDTH)


def test_a_fixed_size_cannot_be_contradicted():
    with pytest.raises(qnnc.ModelError, match=r"its shape is \[2, length\], and cannot be"):
        qnnc.compile(encoder((2, "length"), (2, "length")), shapes={"ids": (3, 8)})


def test_sizes_with_several_names_or_none_are_still_one_model(tmp_path):
    qnnc.compile(encoder((None, None), ("rows", "columns"))).save(path := tmp_path / "one.qnnc")
    assert qnnc.load(path).run(tokens(3, 4))[1].shape == (3, WIDTH)


@on_native_targets
def test_a_sample_does_not_depend_on_its_neighbours(target):
    source = onnx.load(DIGITS)
    del source.graph.value_info[:]
    for value in (*source.graph.input, *source.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    model, single = qnnc.compile(source, target), qnnc.compile(DIGITS, target)
    (spec,) = single.inputs
    images = np.random.default_rng(0).random((16, *spec.shape[1:]), F32)
    expected = np.concatenate([single.run({spec.name: image[None]})[0] for image in images])
    assert model.artifact.sizing.symbols == ("batch",)
    for batch in (1, 3, 16):
        assert_same_bits(model.run({spec.name: images[:batch]}), [expected[:batch]])


@on_native_targets
def test_a_product_of_two_operands_with_every_size_symbolic(target):
    b = qnnc.Builder()
    x, y = b.input("x", ("b", "m", "k"), "uint8"), b.input("y", ("b", "k", "n"), "int8")
    model = qnnc.compile(
        b.build(b.batch_matmul(x, y, input_zero_point=3, weight_zero_point=-7)), target
    )
    random = np.random.default_rng(0)
    for batch, m, k, n in [(1, 1, 1, 1), (2, 300, 5, 300), *random.integers(1, 40, (20, 4))]:
        x, y = random_array(random, (batch, m, k), "u1"), random_array(random, (batch, k, n), "i1")
        expected = (x.astype(np.int32) - 3) @ (y.astype(np.int32) + 7)
        assert_same_bits(model.run({"x": x, "y": y}), [expected])


def as_float(g, value):
    return g.Cast(value, to=onnx.TensorProto.FLOAT)


SHAPE_IDIOMS = {
    "last token": lambda g, x: g.Slice(x, ints(-1), ints(2**63 - 1), ints(1)),
    "last token by index": lambda g, x: g.Gather(x, I64(-1), axis=1),
    "all but the ends": lambda g, x: g.Slice(x, ints(1), ints(-1), ints(1)),
    "every other": lambda g, x: g.Slice(x, ints(0), ints(2**31), ints(1), ints(2)),
    "reversed": lambda g, x: g.Slice(x, ints(-1), ints(-(2**63)), ints(1), ints(-1)),
    "joined": lambda g, x: g.Concat(x, g.Relu(x), g.Slice(x, ints(0), ints(1), ints(1)), axis=1),
    "class token": lambda g, x: g.Concat(
        g.Expand(np.ones((1, 1, 6), F32), shape(g, size(g, x, 0), 1, 1)), x, axis=1
    ),
    "plus a filled tensor": lambda g, x: g.Add(x, g.Expand(F32(2), g.Shape(x))),
    "flattened": lambda g, x: g.Reshape(g.Transpose(x, perm=[1, 0, 2]), ints(-1, 6)),
    "tiled": lambda g, x: g.Tile(x, shape(g, 2, size(g, x, 0), 1)),
    "padded": lambda g, x: g.Pad(x, ints(0, 2, 0, 1, 3, 0), F32(7)),
    "causal": lambda g, x: g.Trilu(g.MatMul(x, g.Transpose(x, perm=[0, 2, 1])), upper=0),
    "scaled by length": lambda g, x: g.Div(x, g.Sqrt(as_float(g, size(g, x, 1)))),
    "shape": lambda g, x: g.Mul(g.Shape(x), g.Size(x)),
    "half the length": lambda g, x: g.Range(I64(1), g.Div(size(g, x, 1), I64(2)), I64(1)),
    "argmax": lambda g, x: g.ArgMax(x, axis=1),
    "running count": lambda g, x: g.CumSum(g.ArgMax(x, axis=2, keepdims=0), I64(1)),
    "mean of all": lambda g, x: g.ReduceMean(g.Abs(x)),
    "softmax along the length": lambda g, x: g.Softmax(x, axis=1),
}


@pytest.mark.parametrize("name", SHAPE_IDIOMS)
def test_shape_arithmetic_stays_symbolic(name, tmp_path):
    g = Graph()
    source = g.model(SHAPE_IDIOMS[name](g, g.input("x", ("batch", "length", 6), F32)))
    qnnc.compile(source).save(path := tmp_path / "model.qnnc")
    model = qnnc.load(path)
    for batch, length in [(1, 4), (3, 17), (2, 41)]:
        inputs = {"x": random_array(np.random.default_rng(0), (batch, length, 6), F32)}
        assert_close(model.run(inputs), run_onnx_runtime(source, inputs), 1e-6)


@pytest.fixture
def compiled_shapes(monkeypatch):
    """The input shapes of each model that reaches machine code."""
    shapes, assemble = [], compiler.assemble

    def counting(*arguments):
        artifact = assemble(*arguments)
        shapes.append(artifact.inputs[0].shape)
        return artifact

    monkeypatch.setattr(compiler, "assemble", counting)
    return shapes


def test_a_size_that_must_be_a_number_specializes_on_first_use(compiled_shapes, caplog):
    model = qnnc.compile(source := pooled_image())
    for shape in [(1, 2, 9, 8), (5, 2, 9, 8), (2, 2, 6, 6), (3, 2, 9, 8)]:
        inputs = {"x": random_array(np.random.default_rng(0), shape, F32)}
        with caplog.at_level(logging.INFO, "qnnc"):
            assert_same_bits(model.run(inputs), run_onnx_runtime(source, inputs))
    assert compiled_shapes == [("batch", 2, 9, 8), ("batch", 2, 6, 6)]
    assert ["specialized" in record.message for record in caplog.records] == [False, True, True]


def test_few_specializations_are_kept(compiled_shapes, monkeypatch):
    monkeypatch.setattr("qnnc.runtime.specializing_model.MAX_SPECIALIZATIONS", 2)
    monkeypatch.setattr("qnnc.driver.cache.fetch", lambda key: None)
    model = qnnc.compile(pooled_image())
    for side in (3, 4, 3, 5, 3, 4):
        model.run({"x": np.zeros((1, 2, side, side), F32)})
    assert [shape[-1] for shape in compiled_shapes] == [3, 4, 5, 4]


def test_saving_names_the_size_that_must_be_fixed(tmp_path):
    with pytest.raises(qnnc.ModelError, match=r"'height' cannot stay symbolic .*MaxPool.*shapes="):
        qnnc.compile(pooled_image()).save(tmp_path / "model.qnnc")
    model = qnnc.compile(pooled_image(), shapes={"x": (None, 2, 5, 5)})
    model.save(tmp_path / "model.qnnc")
    assert qnnc.load(tmp_path / "model.qnnc").outputs[0].shape == ("batch", 2, 2, 2)


@pytest.mark.parametrize(
    "build, usual, unusual",
    [
        (lambda g, x, y: g.Slice(x, ints(0), ints(4), ints(0)), (6, 1), (2, 1)),
        (lambda g, x, y: g.Slice(x, ints(0), ints(300), ints(0)), (6, 1), (400, 1)),
        (lambda g, x, y: g.Add(x, y), (6, 6), (6, 1)),
    ],
)
def test_an_assumption_that_fails_never_gives_a_wrong_result(build, usual, unusual, tmp_path):
    g = Graph()
    source = g.model(build(g, g.input("x", ["n"], F32), g.input("y", ["m"], F32)))
    model = qnnc.compile(source)
    model.save(path := tmp_path / "model.qnnc")
    usual, unusual = (
        {"x": np.arange(n, dtype=F32), "y": np.ones(m, F32)} for n, m in (usual, unusual)
    )
    for inputs in (usual, unusual):
        assert_same_bits(model.run(inputs), run_onnx_runtime(source, inputs))
    assert_same_bits(qnnc.load(path).run(usual), model.run(usual))
    with pytest.raises(qnnc.InputError):
        qnnc.load(path).run(unusual)


def test_a_table_of_positions_limits_the_length():
    g = Graph()
    x = g.input("x", ["n"], F32)
    positions = g.Add(g.Range(I64(0), size(g, x, 0), I64(1)), I64(2))
    model = qnnc.compile(g.model(g.Add(x, g.Gather(np.arange(10, dtype=F32), positions))))
    assert model.run({"x": np.zeros(8, F32)})[0].tolist() == list(range(2, 10))
    with pytest.raises(qnnc.InputError, match="needs n <= 8"):
        model.run({"x": np.zeros(9, F32)})


def test_a_name_that_reads_like_a_formula_is_only_a_name():
    g = Graph()
    x, y, z = (
        g.input(name, [size], F32) for name, size in zip("xyz", ("a", "b", "a + b"), strict=True)
    )
    model = qnnc.compile(g.model(g.Concat(x, y, axis=0), g.Neg(z)))
    outputs = model.run({"x": np.ones(2, F32), "y": np.ones(3, F32), "z": np.ones(1, F32)})
    assert [each.shape for each in outputs] == [(5,), (1,)]
