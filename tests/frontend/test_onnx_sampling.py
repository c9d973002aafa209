"""GridSample and RoiAlign."""

import numpy as np
import pytest
from gpus import AMPERE, VULKAN, compile_for_gpu
from one_input_graphs import F32, U8, graph_of, sample
from runnable import compile_runnable
from support import Graph, assert_same_bits, run_onnx_runtime, slow

import qnnc
from qnnc.codegen.targets import TARGETS
from qnnc.frontend.onnx import import_model

on_both_targets = pytest.mark.parametrize("target", ["reference", slow("host")])


def assert_close(actual, expected):
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=2e-5 * abs(expected).max(), strict=True
    )


def grid_model(rank, dtype=F32, **options):
    g = Graph()
    x = g.input("x", ("n", 3, *"dhw"[:rank]), dtype)
    grid = g.input("grid", ("m", *"pqr"[:rank], rank), F32)
    return g.model(g.GridSample(x, grid, **options))


@on_both_targets
@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "rank"), [("linear", 2), ("nearest", 2), ("cubic", 2), slow("linear", 3)]
)
def test_grid_sample(mode, rank, padding, aligned, target):
    model = grid_model(rank, mode=mode, padding_mode=padding, align_corners=aligned)
    compiled = qnnc.compile(model, target, compile_at_run=False)
    for batch, image in [(2, (5, 4, 3)), (1, (2, 7, 2))]:
        grid = sample(F32, batch, *(6, 5, 2)[:rank], rank) * 1.5
        feed = {"x": sample(F32, batch, 3, *image[:rank]), "grid": grid}
        assert_close(compiled.run(feed)[0], run_onnx_runtime(model, feed)[0])


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample_of_one_pixel_at_odd_places(padding):
    model = grid_model(
        1, U8, mode="nearest", padding_mode=padding, align_corners=padding != "zeros"
    )
    grid = F32([0, 0.9, -3e38, 1e20]).reshape(1, 4, 1)
    (y,) = qnnc.compile(model, "reference").run({"x": U8([[[5], [6], [7]]]), "grid": grid})
    assert_same_bits([y[0, 1]], [U8([6, 6, 0, 0] if padding == "zeros" else [6] * 4)])


def roi_model(opset=21, **options):
    g = Graph(opset)
    x, boxes = g.input("x", ("n", 3, "h", "w"), F32), g.input("boxes", ("r", 4), F32)
    indices = g.input("indices", ("count",), "int64")
    return g.model(g.RoiAlign(x, boxes, indices, output_height=2, output_width=3, **options))


def roi_feed(*boxes):
    indices = np.arange(len(boxes)) % 2
    return {"x": sample(F32, 2, 3, 9, 11), "boxes": F32(boxes), "indices": indices}


BOXES = [1, 2, 9.5, 7], [-6, -3, 4, 30], [3, 3, 3.2, 3.1], [0, 0, 11, 9], [40, 40, 50, 50], [2] * 4


@pytest.mark.parametrize("target", ["reference", "host"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mode": "max", "spatial_scale": 0.7},
        slow({"sampling_ratio": 2, "coordinate_transformation_mode": "output_half_pixel"}),
        slow({"sampling_ratio": 3, "mode": "max", "opset": 10}),
    ],
)
def test_roi_align(options, target):
    model, feed = roi_model(**options), roi_feed(*BOXES)
    compiled, reference = (
        qnnc.compile(model, each, compile_at_run=False) for each in (target, "reference")
    )
    assert_close(compiled.run(feed)[0], run_onnx_runtime(model, feed)[0])
    odd = roi_feed(*BOXES, [0, 0, 1e9, 1e4], [np.nan] * 4, [-np.inf, 0, np.inf, 5], [9, 9, 1, 1])
    assert_same_bits(compiled.run(odd), reference.run(odd))
    with pytest.raises(qnnc.InputError, match="index 2 is out of range; it must be from 0 to 1"):
        compiled.run(feed | {"indices": feed["indices"] + 1})


def test_roi_align_of_the_boxes_that_suppression_keeps():
    g, boxes = Graph(), F32(BOXES[:4])
    kept = g.NonMaxSuppression(boxes[None], g.input("scores", (1, 1, 4), F32), [4], F32([0.3]))
    images, chosen = (g.Gather(kept, column, axis=1) for column in (0, 2))
    model = g.model(g.RoiAlign(sample(F32, 1, 3, 9, 11), g.Gather(boxes, chosen), images))
    feed = {"scores": F32([[[0.9, 0.5, 0.7, 0.6]]])}
    assert_close(qnnc.compile(model, "reference").run(feed)[0], run_onnx_runtime(model, feed)[0])


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda g, x: g.GridSample(x, sample(F32, 2, 4, 4, 3)), "does not fit an input"),
        (lambda g, x: g.GridSample(x, sample(F32, 1, 4, 4, 2)), "differ in their batch: 2 and 1"),
        (lambda g, x: g.GridSample(x, sample(F32, 2, 1, 1, 2), mode="area"), "mode must be"),
        (lambda g, x: g.RoiAlign(x, F32([[0, 0, 1]]), [0]), "must be n x 4 and n"),
        (lambda g, x: g.RoiAlign(x, F32(BOXES[:1]), [2]), "leave a batch of 2"),
        (lambda g, x: g.RoiAlign(x, F32(BOXES[:1]), [0], output_width=0), "bins must be"),
        (lambda g, x: g.RoiAlign(x, F32(BOXES[:1]), [0], sampling_ratio=-1), "from 0 to 4096"),
    ],
)
def test_mistakes(build, cause):
    with pytest.raises(qnnc.ModelError, match=cause):
        import_model(graph_of(sample(F32, 2, 3, 4, 4), build))


@pytest.mark.slow
@pytest.mark.parametrize("target", [*TARGETS, AMPERE, VULKAN])
def test_sampling_on_every_target(target):
    g, feed = Graph(), roi_feed(*BOXES) | {"grid": sample(F32, 2, 5, 3, 2)}
    x, boxes, indices, grid = (g.input(name, x.shape, x.dtype) for name, x in feed.items())
    model = g.model(
        *(g.RoiAlign(x, boxes, indices, output_height=2, mode=mode) for mode in ("avg", "max")),
        g.GridSample(x, grid, padding_mode="reflection"),
    )
    compile = compile_runnable if target in TARGETS else compile_for_gpu
    assert_same_bits(compile(model, target).run(feed), qnnc.compile(model, "reference").run(feed))
