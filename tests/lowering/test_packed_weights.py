"""Products whose weights stay packed, and rows of such weights."""

import numpy as np
import onnx
import pytest
from gpus import compile_for_gpu
from one_input_graphs import F32, I8, INT4, MICROSOFT, U8, UINT4, graph_of, sample, scales
from packed_models import packed_products, packed_weights, with_levels
from runnable import compile_runnable
from support import Graph, assert_same_bits, run_onnx_runtime, slow

import qnnc
from qnnc.codegen.targets import GPU_TARGETS, TARGETS
from qnnc.compiler import rewritten_program
from qnnc.dialects import qnn
from qnnc.lowering.ir.packed_products import Scales
from qnnc.tools import cli

F16 = np.float16
USUAL = (4, 4, 32, True), (0, 4, 32, True)
OTHERS = (
    (4, 4, 128, False),
    (4, 2, 16, False),
    (4, 8, 64, False),
    (0, 2, 64, False),
    (1, 8, 16, True),
)


def rows_to_multiply(count):
    x = sample(F32, count, 96)
    x[:3] = F32([[0], [1], [-1]])  # no scale, and the largest sums
    return x


def assert_close(actual, expected, share=1e-5):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=share * abs(expected).max())


def assert_like_reference(outputs, forms, x):
    expected = qnnc.compile(packed_products(*forms), "reference").run({"x": x})
    for (level, *_), ours, theirs in zip(forms, outputs, expected, strict=True):
        assert_same_bits([ours], [theirs]) if level == 4 else assert_close(ours, theirs)


@pytest.mark.parametrize("form", [*USUAL, (4, 4, 128, False), (0, 8, 16, False)])
def test_the_reference_is_like_onnx_runtime(form):
    model, feed = packed_products(form), {"x": rows_to_multiply(5)}
    assert_close(*qnnc.compile(model, "reference").run(feed), *run_onnx_runtime(model, feed))


@pytest.mark.parametrize("forms", [USUAL, slow(OTHERS)])
def test_a_row_has_the_same_bits_in_any_company(forms):
    model, x = qnnc.compile(packed_products(*forms), threads=3), rows_to_multiply(139)
    whole = model.run({"x": x})
    assert_like_reference(whole, forms, x)
    for rows in slice(1, 2), slice(137, 139), slice(4, 7), slice(20, 31):
        assert_same_bits(model.run({"x": x[rows]}), [each[rows] for each in whole])


@pytest.mark.parametrize("target", ["x86-avx2", *(slow(n) for n in TARGETS if n != "x86-avx2")])
@pytest.mark.parametrize("forms", [USUAL[:1], slow(USUAL[1:] + OTHERS)])
def test_every_cpu_gives_the_same_bits(forms, target):
    model, feed = packed_products(*forms), {"x": rows_to_multiply(11)}
    outputs = compile_runnable(model, target).run(feed)
    assert_like_reference(outputs, forms, feed["x"])
    assert_same_bits(outputs, qnnc.compile(model).run(feed))


def test_an_embedding_and_its_head_are_stored_once(tmp_path):
    weights, scale, _ = packed_weights(np.random.default_rng(0), 20_000, 2, 32, 4, True)
    g, options = Graph(), {"bits": 4, "block_size": 32, **MICROSOFT}
    ids = g.input("ids", ("n",), np.int64)
    rows = g.GatherBlockQuantized(weights.reshape(20_000, -1), ids, scale, **options)
    model = g.model(rows, g.MatMulNBits(rows, weights, scale, K=64, N=20_000, **options))
    qnnc.compile(model).save(saved := tmp_path / "tied.qnnc")
    assert saved.stat().st_size < weights.nbytes + scale.nbytes

    feed = {"ids": np.int64([0, 17, 19_999, -2])}
    for pair in zip(qnnc.load(saved).run(feed), run_onnx_runtime(model, feed), strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("target", ["host", *map(slow, TARGETS)])
def test_weights_with_levels_stay_packed(target):
    model, x = with_levels(units=48), rows_to_multiply(5)
    compiled = compile_runnable(model, target)
    assert compiled.artifact.weights.nbytes < 48 * 96 * 0.7
    (whole,) = compiled.run({"x": x})
    assert_close(whole, *run_onnx_runtime(model, {"x": x}))
    assert_same_bits(compiled.run({"x": x[3:4]}), [whole[3:4]])
    assert_same_bits([whole], qnnc.compile(model, quantize_activations=True).run({"x": x}))


@pytest.mark.parametrize(
    ("form", "values"),
    [
        (Scales.BFLOAT16, [0, -0.0, 2.0**-130, -3 * 2.0**100, np.inf]),
        (Scales.FLOAT16, np.arange(0x5400, dtype=np.uint16).view(np.float16)),  # all below 64
        (Scales.FLOAT16, -np.arange(0x5400, dtype=np.uint16).view(np.float16)),
        (Scales.FLOAT32, [*[1] * 99, 1 + 2**-10, 65]),
        (Scales.FLOAT32, [1 + 2**-10, 2**-25]),
        (Scales.FLOAT32, [1 + 2**-11]),
    ],
)
def test_scales_take_16_bits_only_if_that_is_exact(form, values):
    assert Scales.exact_for(np.asarray(values, F32)) is form


@pytest.mark.parametrize("level", [4, slow(0)])
def test_float16_scales_and_embeddings_stay_so(level):
    random, g = np.random.default_rng(0), Graph()
    weights, scale, zero_point = packed_weights(random, 1024, 2, 32, 4, False)
    scale = (scale * 2.0 ** random.integers(-16, 1, (1024, 1))).astype(np.float16)
    table = random.normal(size=(1024, 64)).astype(np.float16)
    rows = g.Cast(g.Gather(table, g.input("ids", ("n",), np.int64)), to=1)
    options = {"K": 64, "N": 1024, "block_size": 32, "accuracy_level": level, **MICROSOFT}
    model = g.model(rows, g.MatMulNBits(rows, weights, F32(scale), zero_point, **options))
    compiled, feed = qnnc.compile(model), {"ids": np.int64([0, 1023, 5])}
    given = sum(each.nbytes for each in (table, weights, scale, zero_point))
    assert compiled.artifact.weights.nbytes < 1.015 * given

    (taken, ours), (_, theirs) = compiled.run(feed), run_onnx_runtime(model, feed)
    assert_same_bits([taken], [F32(table[feed["ids"]])])
    largest = F32(abs(scale).max(1)) + 2**-30
    assert_close(ours / largest, theirs / largest)


def with_float_head(kind, depth=64):
    """An embedding, a packed product, and a head that shares the embedding."""
    random, g = np.random.default_rng(0), Graph()
    real, table = (
        F16 if kind == "float16" else F32,
        random.normal(0, 0.1, (1100, depth)).astype(F32),
    )
    table[0, :3] = 2.0**-24, -0.0, 63
    if kind == "bfloat16":
        table = (table.view(np.uint32) & 0xFFFF0000).view(F32)
    weights, scale, _ = packed_weights(random, depth, 2, 32, 4, True)
    table, sizes = g.Identity(table.astype(real)), {"K": depth, "N": depth, "block_size": 32}
    rows = g.Gather(table, g.input("ids", ("n",), np.int64))
    hidden = g.MatMulNBits(rows, weights, scale.astype(real), **sizes, **MICROSOFT)
    return g.model(rows, g.MatMul(hidden, g.Transpose(table)))


@pytest.mark.parametrize(
    ("kind", "depth", "share"),
    [
        ("float16", 64, 1.05),
        slow("float32", 64, 1.05),
        slow("bfloat16", 64, 0.55),
        slow("bfloat16", 63, 1.05),
    ],
)
@pytest.mark.parametrize("target", ["host", *map(slow, ("generic", "x86-avx2", "arm-neon"))])
def test_a_float_head_is_stored_once_and_keeps_its_bits(kind, depth, share, target):
    model = with_float_head(kind, depth)
    compiled, as_written = compile_runnable(model, target), qnnc.compile(model, rewrites=False)
    assert compiled.artifact.weights.nbytes < share * model.ByteSize()
    for ids in [0, 1099, -3, 17], [5]:
        feed = {"ids": np.int64(ids)}
        assert_same_bits(compiled.run(feed), as_written.run(feed))


@pytest.mark.parametrize("target", ["reference", slow("cuda-sm80"), slow("vulkan")])
@pytest.mark.parametrize("kind", ["float32", "bfloat16"])
def test_a_float_head_is_like_onnx_runtime(kind, target):
    model, feed = with_float_head(kind), {"ids": np.int64([1099, 0])}
    compiled = (compile_for_gpu if target in GPU_TARGETS else compile_runnable)(model, target)
    for pair in zip(compiled.run(feed), run_onnx_runtime(model, feed), strict=True):
        assert_close(*pair)


def test_products_share_the_quantizing_of_their_input():
    model = packed_products((4, 4, 64, True), (4, 8, 64, False), (4, 4, 32, True))
    names = [op.name for op in rewritten_program(model, "reference").steps]
    assert [names.count(each) for each in ("nn.pad", "nn.reduce_max", "qnn.quantize")] == [1, 2, 2]


BLOCKED = {
    "int4": (4, (sample(I8, 40, 7) >> 4).astype(INT4), None),
    "uint4": (4, (sample(U8, 40, 7) >> 4).astype(UINT4), (sample(U8, 3, 7) >> 4).astype(UINT4)),
    "int8": (8, sample(I8, 40, 7), sample(I8, 3, 7)),
}


@pytest.mark.parametrize("name", BLOCKED)
@pytest.mark.parametrize("target", ["reference", slow("host")])
def test_blocked_qdq_is_packed_and_keeps_its_bits(name, target):
    (bits, stored, zero_point), scale, x = BLOCKED[name], scales(3, 7), sample(F32, 2, 3, 40)
    model = graph_of(
        x,
        lambda g, x: g.MatMul(
            x, g.DequantizeLinear(stored, scale, zero_point, axis=0, block_size=16)
        ),
    )
    (op,) = (n for n in rewritten_program(model, target).steps if isinstance(n, qnn.PackedDenseOp))
    assert op.bits.value.data == bits
    as_written = qnnc.compile(model, target, rewrites=False).run({"x": x})
    assert_same_bits(qnnc.compile(model, target).run({"x": x}), as_written)


@pytest.mark.parametrize("name", ["int4", "uint4"])
@pytest.mark.parametrize("target", ["reference", slow("host")])
def test_a_table_of_4_bit_integers_is_packed(name, target):
    """Its rows end within a block."""
    (_, stored, zero_point), g = BLOCKED[name], Graph()
    stored, scale, zero_point = stored.T, scales(7, 3), None if name == "int4" else zero_point.T
    ids = g.input("ids", ("n", 2), np.int64)
    model = g.model(
        g.GatherBlockQuantized(stored, ids, scale, zero_point, block_size=16, **MICROSOFT),
        g.Gather(g.DequantizeLinear(stored, scale, zero_point, block_size=16), ids),
    )
    steps = rewritten_program(model, target).steps
    assert [op.bits.value.data for op in steps if isinstance(op, qnn.PackedGatherOp)] == [4, 4]
    feed = {"ids": np.int64([[6, 0], [-2, 3]])}
    assert_same_bits(qnnc.compile(model, target).run(feed), run_onnx_runtime(model, feed))


def rarer_form(name):
    """The product of `x` with 4-bit weights of 96 by 48."""
    random, g, real = np.random.default_rng(0), Graph(), F16 if "float16" in name else F32
    x, sizes = g.input("x", ("n", 96), real), {"K": 96, "N": 48, "block_size": 32, **MICROSOFT}
    weights, scale, _ = packed_weights(random, 48, 3, 32, 4, False)
    stored, scale = random.integers(-8, 8, (48, 96)).astype(INT4), scale.astype(real)
    if "zero points" in name:
        zero_point = random.uniform(0, 15, scale.shape).astype(real)
        return g.model(g.MatMulNBits(x, weights, scale, zero_point, accuracy_level=4, **sizes))
    if name == "g_idx":
        groups = random.permutation(np.arange(96, dtype=np.int32) // 32)
        return g.model(g.MatMulNBits(x, weights, scale, None, groups, **sizes))
    if name == "reshaped":
        blocks = g.DequantizeLinear(
            stored.reshape(48, 3, 32), scale[..., None], axis=2, block_size=32
        )
        return g.model(g.MatMul(x, g.Transpose(g.Reshape(blocks, np.int64([48, 96])))))
    block = {"float16 QDQ": 32, "odd blocks": 35, "one long block": 4096}[name]
    scale = scale[:, : -(-96 // block)]
    return g.model(g.MatMul(x, g.DequantizeLinear(stored.T, scale.T, axis=0, block_size=block)))


RARER = ["zero points", "float16 zero points", "g_idx", "reshaped"]
RARER += ["float16 QDQ", "odd blocks", "one long block"]


@pytest.mark.parametrize("name", RARER)
@pytest.mark.parametrize(
    "target", ["reference", *map(slow, ("host", "x86-avx2", "arm-neon", "cuda-sm80", "vulkan"))]
)
def test_rarer_forms_stay_packed(name, target):
    model, is_half = rarer_form(name), "float16" in name
    compiled = (compile_for_gpu if target in GPU_TARGETS else compile_runnable)(model, target)
    steps = rewritten_program(model, target).steps
    assert [op.bits.value.data for op in steps if isinstance(op, qnn.PackedDenseOp)] == [4]
    if target in TARGETS:
        assert compiled.artifact.weights.nbytes < 1.2 * model.ByteSize()
    feed = {"x": rows_to_multiply(5).astype(F16 if is_half else F32)}
    (ours,), (theirs,) = compiled.run(feed), run_onnx_runtime(model, feed)
    assert_close(ours, theirs, 2e-3 if is_half else 1e-5)


def test_blocks_that_are_not_whole_words_keep_their_level():
    weights, scale, _ = packed_weights(np.random.default_rng(0), 8, 8, 12, 4, False)
    x, options = rows_to_multiply(5), {"N": 8, "accuracy_level": 4, **MICROSOFT}
    odd = graph_of(x, lambda g, x: g.MatMulNBits(x, weights, scale, K=96, block_size=12, **options))
    wide = np.pad(x.reshape(5, 8, 12), [(0, 0), (0, 0), (0, 4)]).reshape(5, 128)
    filled = np.pad(weights, [(0, 0), (0, 0), (0, 2)])
    even = graph_of(
        wide, lambda g, x: g.MatMulNBits(x, filled, scale, K=128, block_size=16, **options)
    )
    expected = qnnc.compile(even, "reference").run({"x": wide})
    assert_same_bits(qnnc.compile(odd, "reference").run({"x": x}), expected)


@pytest.mark.parametrize("target", ["reference", slow("host")])
def test_a_float16_table_in_odd_blocks_is_packed_and_rounded(target):
    g, stored = Graph(), BLOCKED["int4"][1].T
    table = g.DequantizeLinear(stored, F16(scales(7, 3)), block_size=14)
    model = g.model(g.Cast(g.Gather(table, g.input("ids", ("n",), np.int64)), to=1))
    assert any(isinstance(op, qnn.PackedGatherOp) for op in rewritten_program(model, target).steps)
    feed = {"ids": np.int64([6, 0, -2])}
    as_written = qnnc.compile(model, "reference", rewrites=False).run(feed)
    assert_same_bits(qnnc.compile(model, target).run(feed), as_written)


@pytest.mark.parametrize("target", ["reference", slow("host")])
def test_an_option_gives_the_activations_of_level_4(target, tmp_path):
    feed, path = {"x": rows_to_multiply(5)}, tmp_path / "floats.onnx"
    onnx.save(packed_products(USUAL[1]), path)
    floats = qnnc.compile(path, target).run(feed)  # which the cache then has
    chosen = qnnc.compile(path, target, quantize_activations=True, strict=True).run(feed)
    assert_same_bits(chosen, qnnc.compile(packed_products(USUAL[0]), target).run(feed))
    assert not np.array_equal(chosen, floats)

    np.savez(inputs := tmp_path / "in.npz", **feed)
    options = "--inputs", inputs, "--outputs", tmp_path / "out.npy", "--target", target
    assert cli.main([*map(str, ("run", path, *options, "--quantize-activations"))]) == 0
    assert_same_bits([np.load(tmp_path / "out.npy")], chosen)


def test_strict_refuses_only_the_float_product():
    qnnc.compile(packed_products(USUAL[0]), "reference", strict=True)
    with pytest.raises(qnnc.ModelError, match="quantized in blocks"):
        qnnc.compile(packed_products(USUAL[1]), "reference", strict=True)
