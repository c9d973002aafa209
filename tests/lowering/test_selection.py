"""TopK, GatherElements, GatherND and NonMaxSuppression, one op at a time."""

import numpy as np
import pytest
from runnable import compile_runnable
from support import Graph, assert_same_bits, on_all_targets, random_array, run_onnx_runtime

import qnnc

F32, I64 = np.float32, np.int64
UNLIMITED = np.iinfo(I64).max
on_both_targets = pytest.mark.parametrize("target", ["reference", "host"])


def model_of(build, feed, **shapes):
    g = Graph()
    inputs = [g.input(name, shapes.get(name, x.shape), x.dtype) for name, x in feed.items()]
    outputs = build(g, *inputs)
    return g.model(*([outputs] if isinstance(outputs, str) else outputs))


def assert_like_onnx_runtime(build, target, **feed):
    model = model_of(build, feed)
    outputs = qnnc.compile(model, target, threads=2).run(feed)
    assert_same_bits(outputs, run_onnx_runtime(model, feed))
    return outputs


def top_k(k, **attributes):
    return lambda g, x: g.TopK(x, [k], outputs=2, **attributes)


@on_all_targets
def test_top_k_of_a_detector(target):
    # Rounded, so that most of the best are ties.
    scores = np.random.default_rng(0).random((1, 8400 * 80), F32).round(4)
    values, _ = assert_like_onnx_runtime(top_k(300), target, x=scores)
    assert len(np.unique(values)) < 10


@on_both_targets
@pytest.mark.parametrize(
    ("shape", "k", "axis", "largest"),
    [((3, 70, 2), 70, 1, 1), ((90, 2, 3), 5, 0, 0), ((2000, 5), 2, -1, 1), ((1,), 1, 0, 0)],
)
def test_top_k_ties_go_to_the_lower_index(shape, k, axis, largest, target):
    x = np.random.default_rng(1).integers(-3, 4, shape).astype(F32)
    assert_like_onnx_runtime(top_k(k, axis=axis, largest=largest), target, x=x)


@on_both_targets
@pytest.mark.parametrize(
    "dtype", ["int8", "uint16", "int32", "uint32", "int64", "uint64", "float64"]
)
def test_top_k_of_each_type(dtype, target):
    x = random_array(np.random.default_rng(2), (2, 100), dtype)
    if x.dtype.kind != "f":
        x[:, 50], x[:, 90] = np.iinfo(dtype).min, np.iinfo(dtype).max
    model = model_of(lambda g, x: [top_k(9, largest=way)(g, x)[0] for way in (0, 1)], {"x": x})
    ordered = np.sort(x)
    assert_same_bits(
        qnnc.compile(model, target).run({"x": x}), [ordered[:, :9], ordered[:, :-10:-1]]
    )


@on_both_targets
def test_top_k_of_nan_and_signed_zeros(target):
    x = F32([-0.0, np.nan, 0.0, -np.inf, -np.nan, np.inf, -0.0, 1e-45])
    model = model_of(lambda g, x: [top_k(8, largest=way)(g, x)[1] for way in (1, 0)], {"x": x})
    largest, smallest = qnnc.compile(model, target).run({"x": x})
    assert largest.tolist() == [1, 4, 5, 7, 0, 2, 6, 3]
    assert smallest.tolist() == [3, 0, 2, 6, 7, 5, 1, 4]


def test_top_k_of_symbolic_sizes(tmp_path):
    x = np.zeros((1, 1), F32)
    source = model_of(top_k(4), {"x": x}, x=("batch", "length"))
    qnnc.compile(source).save(tmp_path / "top.qnnc")
    model = qnnc.load(tmp_path / "top.qnnc")
    for shape in (1, 4), (300, 19), (3, 1000):
        feed = {"x": random_array(np.random.default_rng(3), shape, F32)}
        assert_same_bits(model.run(feed), run_onnx_runtime(source, feed))
    with pytest.raises(qnnc.InputError, match="4 <= length"):
        model.run({"x": np.zeros((2, 3), F32)})


@on_both_targets
@pytest.mark.parametrize(("taken", "axis"), [((2, 9, 5), 1), ((1, 3, 8), -1), ((7, 1, 2), 0)])
def test_gather_elements(taken, axis, target):
    random = np.random.default_rng(4)
    x = random_array(random, (3, 4, 5), "uint8")
    indices = random.integers(-x.shape[axis], x.shape[axis], taken)
    assert_like_onnx_runtime(
        lambda g, x, i: g.GatherElements(x, i, axis=axis), target, x=x, indices=indices
    )


@on_both_targets
@pytest.mark.parametrize(
    ("tuples", "batch"), [((2,), 0), ((6, 2, 4), 0), ((3, 7, 2), 1), ((3, 4, 1), 2)]
)
def test_gather_nd(tuples, batch, target):
    random = np.random.default_rng(5)
    x = random_array(random, (3, 4, 5, 6), F32)
    sizes = np.array(x.shape[batch : batch + tuples[-1]])
    indices = random.integers(-sizes, sizes, tuples)
    assert_like_onnx_runtime(
        lambda g, x, i: g.GatherND(x, i, batch_dims=batch), target, x=x, indices=indices
    )


def detections(images, classes, size, seed=0):
    """Boxes by their centres and sides, and scores with many ties."""
    random = np.random.default_rng(seed)
    centres, sides = (random.uniform(*ends, (images, size, 2)) for ends in ((0, 640), (20, 200)))
    scores = (random.random((images, classes, size), F32) ** 30).round(2)
    return {"boxes": np.concatenate([centres, sides], 2, dtype=F32), "scores": scores}


def suppression(*limits, **attributes):
    return lambda g, *inputs: g.NonMaxSuppression(*inputs, *limits, **attributes)


@on_both_targets
@pytest.mark.parametrize(("most", "lowest"), [(20, 0.5), (UNLIMITED, 0.9)])
def test_suppression_of_a_detector(most, lowest, target):
    build = suppression([most], F32([0.45]), F32([lowest]), center_point_box=1)
    (selected,) = assert_like_onnx_runtime(build, target, **detections(1, 80, 8400))
    assert len(selected) >= 1600


@on_both_targets
@pytest.mark.parametrize("centred", [0, 1])
def test_suppression_with_run_time_limits(centred, target):
    feed = detections(2, 3, 150) | {"most": I64([0]), "iou": F32([0]), "lowest": F32([0])}
    feed["boxes"][:, ::7, 2] *= -1
    feed["boxes"][:, ::11] = feed["boxes"][:, 1:2]
    feed["boxes"][:, 3::13, 3] = 0
    source = model_of(suppression(center_point_box=centred), feed)
    model, counts = qnnc.compile(source, target), []
    for most, iou, lowest in (-1, 0, 0), (9, 0, 2), (3, 0.5, 0), (999, 0, -1), (UNLIMITED, 1, -1):
        feed |= {"most": I64([most]), "iou": F32([iou]), "lowest": F32([lowest])}
        assert_same_bits(outputs := model.run(feed), run_onnx_runtime(source, feed))
        counts.append(len(outputs[0]))
    assert counts[:3] == [0, 0, 18] and 18 < counts[3] < counts[4] == 900


@on_both_targets
@pytest.mark.parametrize("limits", [(), ([0],), ([4],), ([500], F32(0.3))])
def test_suppression_without_optional_inputs(limits, target):
    feed = detections(2, 2, 40)
    feed["scores"] -= 0.5
    feed["scores"][0, 0, :9] = -np.inf
    assert_like_onnx_runtime(suppression(*limits, center_point_box=1), target, **feed)


@on_both_targets
def test_suppression_thresholds_are_strict(target):
    boxes = F32([[[0, 0, 2, 2], [0, 0, 2, 1], [0, 0, 2, 1.5], [5, 5, 6, 6], [np.nan] * 4]])
    scores = F32([[[0.9, 0.8, 0.7, 0.25, 0.5]]])
    build = suppression([9], F32([0.5]), F32([0.25]))
    (selected,) = assert_like_onnx_runtime(build, target, boxes=boxes, scores=scores)
    assert selected[:, 2].tolist() == [0, 1, 4]


@pytest.mark.parametrize("target", ["arm-neon", "hexagon-hvx"])
def test_other_cpus(target):
    def build(g, boxes, scores):
        rows = g.NonMaxSuppression(boxes, scores, [20], F32([0.2]), F32([0.1]), center_point_box=1)
        return [rows, top_k(7)(g, scores)[1]]

    feed = detections(1, 2, 400)
    source = model_of(build, feed)
    assert_same_bits(compile_runnable(source, target).run(feed), run_onnx_runtime(source, feed))


BOXES, SCORES = np.zeros((1, 5, 4), F32), np.zeros((1, 2, 5), F32)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda g, x: g.TopK(x, [5], outputs=2), "k must be from 1 to 4, not 5"),
        (lambda g, x: g.TopK(x, [-1], outputs=2), "k must be from 1 to 4, not -1"),
        (lambda g, x: g.TopK(x, [1, 2], outputs=2), "its K must be one integer, not 2"),
        (lambda g, x: g.GatherElements(x, [[0]]), "do not fit"),
        (lambda g, x: g.GatherElements(x, [[[0] * 5]]), "do not fit"),
        (lambda g, x: g.GatherElements(x, [[[5]]], axis=1), "leave an axis of 5"),
        (lambda g, x: g.GatherElements(x, x), "its indices must hold"),
        (lambda g, x: g.GatherND(x, [0, 0, 0, 0]), "do not fit"),
        (lambda g, x: g.GatherND(x, [[0], [0]], batch_dims=1), "must share their first 1"),
        (lambda g, x: g.NonMaxSuppression(x, x), r"boxes must have shape \(1, 4, 4\)"),
        (lambda g, x: g.NonMaxSuppression(SCORES, x), "a box has 4 coordinates"),
        (lambda g, x: g.NonMaxSuppression(x, SCORES, [1, 2]), "must be one int64"),
        (lambda g, x: g.NonMaxSuppression(x, SCORES, [1], F32(2)), "from 0 to 1, not 2"),
        (lambda g, x: g.NonMaxSuppression(x, SCORES, center_point_box=2), "must be 0 or 1"),
    ],
)
def test_mistakes(build, cause):
    with pytest.raises(qnnc.ModelError, match=cause):
        qnnc.compile(model_of(build, {"x": BOXES}))
