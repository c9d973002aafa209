"""Images and signals of any size, from one compile."""

import logging

import numpy as np
import onnx
import pytest
from gpus import AMPERE, VULKAN, compile_for_gpu
from runnable import compile_runnable
from support import (
    NATIVE_TARGETS,
    Graph,
    assert_same_bits,
    random_array,
    run_onnx_runtime,
    slow,
)

import qnnc
from qnnc import compiler
from qnnc.tools import cli

F32, I64, U8 = np.float32, np.int64, np.uint8
OPEN = ("batch", 4, "height", "width")
SIZES = [(1, 4, 4), (2, 7, 13), (1, 18, 9)]
EVEN_SIZES = [(1, 2, 2), (2, 6, 14), (1, 18, 8)]


def weights(*shape):
    return random_array(np.random.default_rng(1), shape, F32)


def side(g, x, axis):
    return g.Shape(x, start=axis, end=axis + 1)


def zoomed(g, x, *factors, **options):
    return g.Resize(x, None, F32([1, 1, *factors]), **options)


def resized(g, x, like, way="half_pixel", **options):
    return g.Resize(x, None, None, g.Shape(like), coordinate_transformation_mode=way, **options)


def halved(g, x, **options):
    return g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], **options)


def padded_to_match(g, x):
    """As U-Nets in PyTorch do with an odd skip."""
    up = zoomed(g, halved(g, x), 2, 2)
    missing = g.Sub(g.Shape(x), g.Shape(up))
    low = g.Div(missing, I64(2))
    return g.Concat(x, g.Pad(up, g.Concat(low, g.Sub(missing, low), axis=0)), axis=1)


def scaled_through_floats(g, x):
    """As older PyTorch exports a scale factor."""
    image = g.Floor(g.Mul(g.Cast(g.Shape(x, start=2), to=1), F32(1.5)))
    return g.Resize(x, None, None, g.Concat(g.Shape(x, end=2), g.Cast(image, to=7), axis=0))


def padded_to_a_multiple(g, x):
    rest = g.Mod(g.Sub(I64(8), g.Mod(g.Shape(x, start=2), I64(8))), I64(8))
    return g.Pad(x, g.Concat(np.zeros(6, I64), rest, axis=0))


def suppressed(g, x, most):
    """A box for each pixel."""
    columns = g.Reshape(x, I64([0, 4, -1]))
    boxes = g.Transpose(columns, perm=[0, 2, 1])
    return g.NonMaxSuppression(boxes, columns, I64([most]), F32([0.3]), F32([0]))


def same(kind, mode, kernel, stride):
    options = {"auto_pad": f"SAME_{mode}", "strides": [stride] * 2}
    if kind == "Conv":
        return lambda g, x: g.Conv(x, weights(3, 4, kernel, kernel), **options)
    return lambda g, x: getattr(g, kind)(x, kernel_shape=[kernel] * 2, **options)


LAYERS = {
    "strided": lambda g, x: g.Conv(x, weights(5, 4, 3, 3), strides=[2, 3], pads=[1, 0, 2, 1]),
    "dilated": lambda g, x: g.Conv(x, weights(4, 1, 2, 3), dilations=[3, 2], group=4, pads=[1] * 4),
    "transposed": lambda g, x: g.ConvTranspose(
        x, weights(4, 3, 4, 3), strides=[2, 2], pads=[1] * 4
    ),
    "transposed wide": lambda g, x: g.ConvTranspose(
        x, weights(4, 2, 2, 5), strides=[3, 2], output_padding=[1, 1], dilations=[1, 2]
    ),
    "transposed short": lambda g, x: g.ConvTranspose(
        halved(g, halved(g, x)), weights(4, 3, 3, 1), strides=[2, 2], pads=[1, 0, 1, 0]
    ),
    "same upper": same("Conv", "UPPER", 3, 2),
    "same lower": same("Conv", "LOWER", 4, 3),
    "same sparse": same("Conv", "LOWER", 2, 3),
    "same maximum": same("MaxPool", "UPPER", 3, 2),
    "same average": same("AveragePool", "LOWER", 3, 2),
    "ceil maximum": lambda g, x: halved(g, x, ceil_mode=1),
    "ceil average": lambda g, x: g.AveragePool(
        x, kernel_shape=[3, 3], strides=[2, 3], pads=[1] * 4, ceil_mode=1
    ),
    "counted padding": lambda g, x: g.AveragePool(
        x, kernel_shape=[3, 2], pads=[1] * 4, count_include_pad=1
    ),
    "global average": lambda g, x: g.GlobalAveragePool(x),
    "global maximum": lambda g, x: g.GlobalMaxPool(x),
    "nearest": lambda g, x: zoomed(g, x, 2, 3),
    "nearest by a fraction": lambda g, x: zoomed(g, x, 0.7, 1.5),
    "linear": lambda g, x: zoomed(g, x, 2, 4, mode="linear"),
    "linear by a fraction": lambda g, x: zoomed(g, x, 0.6, 3, mode="linear"),
    "cubic": lambda g, x: zoomed(g, x, 2, 1.25, mode="cubic", exclude_outside=1),
    "antialiased": lambda g, x: zoomed(g, x, 0.5, 0.5, mode="linear", antialias=1),
    "to a fixed size": lambda g, x: g.Resize(
        x, None, None, I64([5, 6]), axes=[2, 3], mode="linear"
    ),
    "back to a size": lambda g, x: resized(g, halved(g, x), x),
    "corners": lambda g, x: resized(g, halved(g, x), x, "align_corners", mode="linear"),
    "as PyTorch": lambda g, x: resized(g, x, halved(g, x), "pytorch_half_pixel", mode="linear"),
    "scaled through floats": scaled_through_floats,
    **{
        f"{mode} pad": lambda g, x, mode=mode: g.Pad(x, I64([0, 0, 1, 3, 0, 0, 2, 0]), mode=mode)
        for mode in ("reflect", "edge", "wrap")
    },
    "cropped": lambda g, x: g.Pad(x, I64([0, 0, -1, 2, 0, 0, 1, -2])),
    "padded to match": padded_to_match,
    "padded to a multiple": padded_to_a_multiple,
    "split": lambda g, x: g.Concat(*g.Split(x, axis=3, num_outputs=2, outputs=2)[::-1], axis=3),
    "depth to space": lambda g, x: g.DepthToSpace(x, blocksize=2, mode="CRD"),
    "instance norm": lambda g, x: g.InstanceNormalization(x, weights(4), weights(4)),
    "group norm": lambda g, x: g.GroupNormalization(x, weights(4), weights(4), num_groups=2),
    "response norm": lambda g, x: g.LRN(x, size=3),
    "a few boxes": lambda g, x: suppressed(g, x, 30),
    "all the boxes": lambda g, x: suppressed(g, x, 2**63 - 1),
    "signal": lambda g, x: g.Conv(
        g.ReduceMax(x, I64([2]), keepdims=0), weights(2, 4, 4), strides=[5]
    ),
}
EVEN_LAYERS = {
    "skip": lambda g, x: g.Concat(zoomed(g, halved(g, x), 2, 2), x, axis=1),
    "sum of levels": lambda g, x: g.Add(x, zoomed(g, halved(g, x, ceil_mode=1), 2, 2)),
    "space to depth": lambda g, x: g.SpaceToDepth(x, blocksize=2),
    "patches": lambda g, x: g.Reshape(
        x, g.Concat(I64([-1, 2]), g.Div(side(g, x, 3), I64(2)), I64([2]), axis=0)
    ),
    "a row": lambda g, x: g.Squeeze(g.MaxPool(x, kernel_shape=[1, 1], strides=[32, 1]), I64([2])),
    "frames": lambda g, x: g.Reshape(x, I64([0, 0, 0, -1, 2])),
}


def model_of(build, shape=OPEN):
    g = Graph()
    return g.model(build(g, g.input("x", shape, F32)))


def image(batch, height, width, channels=4):
    return {"x": random_array(np.random.default_rng(0), (batch, channels, height, width), F32)}


NAMES = [*LAYERS, *EVEN_LAYERS]


@pytest.mark.parametrize("name", [*NAMES[::2], *map(slow, NAMES[1::2])])
def test_a_layer_takes_any_size(name):
    build = (LAYERS | EVEN_LAYERS)[name]
    model = qnnc.compile(source := model_of(build), compile_at_run=False)
    for size in SIZES if name in LAYERS else EVEN_SIZES:
        (actual,), (expected,) = model.run(x := image(*size)), run_onnx_runtime(source, x)
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)
    # A file with these very sizes has tables in the place of formulas. It may also resize the
    # axes in another order, where their scales differ from run to run.
    fixed = source if name == "as PyTorch" else model_of(build, x["x"].shape)
    assert_same_bits([actual], qnnc.compile(fixed, shapes={"x": x["x"].shape}).run(x))


def u_net(g, x):
    """Quantized, with layers wide enough for Winograd and for outliers."""
    random = np.random.default_rng(0)

    def rounded(x):
        return g.dq(g.q(x, 0.05, U8(100)), 0.05, U8(100))

    def conv(x, units, channels, **options):
        stored = random.normal(0, 30, (units, channels, 3, 3)).clip(-127, 127).astype(np.int8)
        filters = g.dq(stored, 0.012 / channels**0.5, np.int8(0))
        return rounded(g.Conv(x, filters, **({"pads": [1] * 4} | options)))

    top = conv(conv(rounded(x), 16, 4), 16, 16)
    middle = conv(rounded(halved(g, top)), 64, 16)
    low = conv(conv(middle, 64, 64, strides=[2, 2], auto_pad="SAME_UPPER", pads=None), 64, 64)
    middle = rounded(g.Add(middle, rounded(zoomed(g, conv(low, 64, 64), 2, 2))))
    up = rounded(zoomed(g, middle, 2, 2, mode="linear"))
    gate = rounded(g.GlobalAveragePool(top))
    return conv(rounded(g.Concat(up, rounded(g.Mul(top, gate)), axis=1)), 2, 80)


OTHERS = [name for name in ("generic", "arm-dotprod", "hexagon-hvx") if name not in NATIVE_TARGETS]


@pytest.mark.parametrize(
    "target", [*NATIVE_TARGETS[:1], *map(slow, [*NATIVE_TARGETS[1:], *OTHERS])]
)
def test_a_quantized_u_net_has_the_bits_of_the_reference(target):
    source = model_of(u_net)
    model = compile_runnable(compiler.rewritten_program(source).module, target)
    for size in [(1, 4, 4), (2, 12, 20), (1, 64, 72)]:
        x = image(*size)
        expected = qnnc.compile(source, "reference", shapes={"x": x["x"].shape}).run(x)
        assert_same_bits(model.run(x), expected)


@pytest.mark.parametrize("target", [slow(AMPERE), slow(VULKAN)])
def test_a_gpu_takes_any_size(target):
    source = model_of(u_net)
    model = compile_for_gpu(source, target, compile_at_run=False)
    for x in (image(1, 4, 4), image(2, 8, 12)):
        assert_same_bits(model.run(x), qnnc.compile(source, "reference").run(x))


def test_both_sides_of_a_branch_give_the_same_bits():
    def deep(g, x):
        stored = random_array(np.random.default_rng(0), (256, 256, 3, 3), np.int8) // 4
        x = g.AveragePool(x, kernel_shape=[1, 1], strides=[32, 32])
        for _ in range(2):
            x = g.Conv(
                g.dq(g.q(x, 0.1, U8(99)), 0.1, U8(99)),
                g.dq(stored, 0.001, np.int8(0)),
                pads=[1] * 4,
            )
        return g.q(x, 0.1, U8(99))

    source = model_of(deep, (1, 256, "height", "width"))
    compiler.lower(
        program := compiler.rewritten_program(source), compiler.find_target("x86-avx2"), None
    )
    assert sum(op.name == "llvm.cond_br" for op in [*program.module.ops][-2].walk()) == 4
    model = compile_runnable(compiler.rewritten_program(source).module, "x86-avx2")
    for x in (image(1, 33, 1, 256), image(1, 1, 32 * 900, 256)):
        assert_same_bits(model.run(x), qnnc.compile(source, "reference").run(x))


@pytest.mark.parametrize(
    ("build", "size", "advice"),
    [
        (u_net, (1, 8, 10), "width may be a multiple of 4, such as 8 or 12"),
        (EVEN_LAYERS["space to depth"], (1, 3, 2), "height may be a multiple of 2, such as 2 or 4"),
        (LAYERS["signal"], (1, 1, 3), "width may be 4 or more, where"),
        (
            lambda g, x: EVEN_LAYERS["sum of levels"](g, halved(g, x, ceil_mode=1)),
            (1, 10, 4),
            "height may be 3 to 4 plus a multiple of 4, such as 8 or 11",
        ),
    ],
)
def test_an_error_says_which_sizes_would_do(build, size, advice):
    with pytest.raises(qnnc.InputError, match=advice):
        qnnc.compile(model_of(build), "reference").run(image(*size))


def test_the_arena_grows_with_the_pixels():
    sizing = qnnc.compile(source := model_of(u_net)).general.sizing
    small, large = (sizing.resolve([(1, 4, 200, 200 * n)]).arena_bytes for n in (1, 10))
    assert large <= 10 * small
    assert small <= 1.25 * qnnc.compile(source, shapes={"x": (1, 4, 200, 200)}).arena_bytes


def needs_a_number(g, x):
    return g.Resize(x, None, None, I64([2]), axes=[3], mode="linear", antialias=1, name="shrink")


def test_compiling_inside_run_is_announced(caplog):
    with caplog.at_level(logging.WARNING, "qnnc"):
        qnnc.compile(model_of(LAYERS["strided"]), "reference")
        assert not caplog.records
        qnnc.compile(model_of(needs_a_number), "reference")
    (message,) = caplog.messages
    assert "'shrink'" in message and "'width' is axis 3 of input 'x'" in message
    assert "compiles inside run()" in message


def test_compiling_inside_run_can_be_forbidden(tmp_path, monkeypatch, capsys):
    with pytest.raises(qnnc.UnsupportedError, match=r"'width' cannot stay symbolic .*'shrink'"):
        qnnc.compile(model_of(needs_a_number), compile_at_run=False)
    monkeypatch.chdir(tmp_path)
    onnx.save(model_of(needs_a_number), "m.onnx")
    np.savez("x.npz", **image(1, 4, 4))
    command = ["run", "m.onnx", "--inputs", "x.npz", "--outputs", "y.npz", "--target", "reference"]
    assert cli.main([*command, "--no-compile-at-run"]) == 1
    assert "cannot stay symbolic" in capsys.readouterr().err
    assert cli.main(command) == 0


def small_network(g, x):
    down = g.Relu(g.Conv(x, weights(8, 4, 3, 3), strides=[2, 2], pads=[1] * 4))
    return g.GlobalAveragePool(g.Conv(zoomed(g, down, 2, 2), weights(2, 8, 1, 1)))


@pytest.mark.slow
def test_quantizing_and_comparing_compile_once_for_all_sizes(monkeypatch):
    compiles, assemble = [], compiler.assemble
    monkeypatch.setattr("qnnc.driver.cache.fetch", lambda key: None)
    monkeypatch.setattr(compiler, "assemble", lambda *args: compiles.append(1) or assemble(*args))
    counts, source = [], model_of(small_network)
    for feeds in ([image(1, 8, 8)], [image(1, size, 20 - size) for size in range(3, 8)]):
        quantized = qnnc.quantize(source, feeds)
        qnnc.compare(quantized, source, feeds)
        counts.append(len(compiles))
    assert counts[1] == 2 * counts[0]
    qnnc.compile(quantized, "reference", strict=True, compile_at_run=False)


@pytest.mark.slow
def test_a_tuning_log_serves_every_size(tmp_path, caplog):
    onnx.save(source := model_of(u_net), path := tmp_path / "m.onnx")
    log = str(tmp_path / "log.jsonl")
    assert cli.main(["tune", str(path), "-o", log, "--budget", "1"]) == 0
    with caplog.at_level(logging.WARNING, "qnnc"):
        model = qnnc.compile(source, tuning=log, compile_at_run=False)
    assert not caplog.records
    assert_same_bits(model.run(x := image(1, 8, 12)), qnnc.compile(source, "reference").run(x))
