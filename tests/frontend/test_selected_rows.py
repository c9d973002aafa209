"""What a graph does with NonMaxSuppression's rows is computed right."""

import re

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from support import Graph, assert_same_bits, run_onnx_runtime

import qnnc
from qnnc.dialects.program import STAGES, Program
from qnnc.frontend import text
from qnnc.frontend.onnx import import_model
from qnnc.lowering.pipeline import pipeline, run_passes

F32, SIZE, CLASSES, END = np.float32, 12, 3, np.iinfo(np.int64).max
INT64, FLOAT = TensorProto.INT64, TensorProto.FLOAT


class Head(Graph):
    """Starts with the selected rows, the column of their box numbers, and those boxes."""

    def __init__(self, images=2):
        super().__init__()
        self.boxes = self.input("boxes", (images, SIZE, 4), F32)
        self.scores = self.input("scores", (images, CLASSES, SIZE), F32)
        self.rows = self.NonMaxSuppression(self.boxes, self.scores, [5], F32([0.4]), F32([0.5]))
        self.numbers = self.Gather(self.rows, 2, axis=1)
        self.picked = self.GatherND(self.boxes, self.Gather(self.rows, [0, 2], axis=1))

    def built(self, build):
        outputs = build(self)
        return self.model(*([outputs] if isinstance(outputs, str) else outputs))


def feeds(images=2):
    """They select no row, one row, some, and as many as there is room for."""
    random = np.random.default_rng(0)
    corners = random.integers(0, 40, (images, SIZE, 2))
    boxes = np.concatenate([corners, corners + random.integers(4, 20, corners.shape)], 2, dtype=F32)
    scores = random.random((images, CLASSES, SIZE), F32)
    only_best = np.where(scores == scores.max(), scores, 0)
    return [{"boxes": boxes, "scores": x} for x in (scores * 0, only_best, scores**3, scores + 1)]


def indexed_as_torch_exports(g):
    """`boxes[rows[:, 0], rows[:, 2]]`."""
    flat = g.Add(g.Mul(g.Gather(g.rows, 0, axis=1), g.Gather(g.Shape(g.boxes), [1])), g.numbers)
    taken = g.Reshape(g.Gather(g.Flatten(g.boxes, axis=2), flat), [-1, 4])
    return g.Reshape(taken, g.Concat(g.Shape(flat), [4], axis=0))


def table_of_detections(g):
    classes = g.Cast(g.Slice(g.rows, [1], [2], [1]), to=FLOAT)
    scores = g.Unsqueeze(g.GatherND(g.scores, g.rows), [-1])
    return g.Slice(g.Concat(g.picked, scores, classes, axis=1), [0], [7], [0])


def count_as_data(g):
    count = g.Gather(g.Shape(g.rows), 0)
    return [count, g.Shape(g.Transpose(g.rows)), g.Mul(g.picked, g.Cast(count, to=FLOAT))]


def filled_to_the_count(g):
    shape = g.Concat(g.Unsqueeze(g.Gather(g.Shape(g.rows), 0), [0]), [1], axis=0)
    ones = g.ConstantOfShape(shape, value=numpy_helper.from_array(F32([1])))
    return g.Concat(g.picked, ones, g.Expand(F32([2, 3]), shape), axis=1)


def same_slice_twice(g):
    first, second = (g.Slice(each, [1], [4]) for each in (g.numbers, g.Neg(g.numbers)))
    return [g.Sub(first, second), g.Slice(g.rows, [2], [END]), g.Slice(g.rows, [0], [99])]


def corners_apart(g):
    low, high = g.Split(g.picked, [2, 2], axis=1, outputs=2)
    area = g.ReduceProd(g.Sub(high, low), [1], keepdims=0)
    return [g.Where(g.Greater(area, F32(99)), area, F32(0)), g.Clip(low, F32(3), F32(9)), g.scores]


def rows_in_other_places(g):
    across = g.Unsqueeze(g.Transpose(g.picked), [0])
    return [
        g.Squeeze(across, [0]),
        g.Gather(across, [[0, 1], [3, 2]], axis=1),
        g.Gather(g.boxes, g.numbers, axis=1),
        g.ArgMax(across, axis=1, keepdims=0),
        g.Reshape(g.picked, [1, -1]),
        g.Reshape(g.picked, [0, 1, 4]),
        g.Flatten(g.Unsqueeze(g.picked, [0]), axis=2),
    ]


def per_row_work(g):
    quantized = g.dq(g.q(g.picked, [1, 2, 4, 8], np.uint8([0] * 4)), 0.5, np.uint8(3))
    return [
        g.MatMul(quantized, F32([[1], [2], [0], [-1]])),
        g.GatherElements(g.picked, g.TopK(g.picked, [2], outputs=2)[1], axis=1),
        g.GatherElements(g.Reshape(g.boxes, [-1]), g.numbers),
    ]


KEPT_APART = [
    indexed_as_torch_exports,
    table_of_detections,
    count_as_data,
    filled_to_the_count,
    same_slice_twice,
    corners_apart,
    rows_in_other_places,
    per_row_work,
]


@pytest.mark.parametrize("target", ["reference", "host"])
@pytest.mark.parametrize("build", KEPT_APART)
def test_outputs_have_only_the_real_rows(build, target):
    source = Head().built(build)
    model = qnnc.compile(source, target)
    for feed in feeds():
        assert_same_bits(model.run(feed), run_onnx_runtime(source, feed))


def test_feeds_span_the_counts():
    model = qnnc.compile(Head().built(lambda g: g.rows), "reference")
    none, one, some, full = (len(model.run(feed)[0]) for feed in feeds())
    assert (none, one, full) == (0, 1, 30) and 7 < some < 30


def test_saved_model_with_a_symbolic_batch(tmp_path):
    source = Head("batch").built(
        lambda g: [table_of_detections(g), indexed_as_torch_exports(g), *count_as_data(g)]
    )
    qnnc.compile(source).save(tmp_path / "head.qnnc")
    model = qnnc.load(tmp_path / "head.qnnc")
    boxes = "<= 15 * batch", 4
    assert [spec.shape for spec in model.outputs] == [("<= 7", 6), boxes, (), (2,), boxes]
    for feed in (*feeds(1), *feeds(5)):
        assert_same_bits(model.run(feed), run_onnx_runtime(source, feed))


@pytest.mark.parametrize("images", [2, "batch"])
def test_text_of_each_stage(images, tmp_path):
    source = Head(images).built(lambda g: [g.rows, g.TopK(g.boxes, [2], outputs=2)[1]])
    program, path, feed = Program(import_model(source)), tmp_path / "head.mlir", feeds()[2]
    for stage in STAGES if images == 2 else ["linalg"]:
        run_passes(program.module, pipeline(program, None, stage))
        path.write_text(text.to_text(program.module))
        assert (stage == "qnn") == bool(re.search(r"\bnn\.", path.read_text()))
        assert_same_bits(qnnc.compile(path).run(feed), run_onnx_runtime(source, feed))


MIXED = {
    "sum over the rows": lambda g: g.ReduceSum(g.picked, [0]),
    "largest of all": lambda g: g.ReduceMax(g.picked),
    "softmax over the rows": lambda g: g.Softmax(g.picked, axis=0),
    "best rows": lambda g: g.TopK(g.picked, [1], axis=0, outputs=2),
    "rows appended": lambda g: g.Concat(g.picked, g.picked, axis=0),
    "rows by rows": lambda g: g.Add(g.numbers, g.Unsqueeze(g.numbers, [1])),
    "one row": lambda g: g.Gather(g.picked, -1),
    "rows by index": lambda g: g.GatherND(g.picked, [[0]]),
    "last rows": lambda g: g.Slice(g.picked, [-3], [END]),
    "all but the last": lambda g: g.Slice(g.picked, [0], [-1]),
    "rows reversed": lambda g: g.Slice(g.picked, [END], [0], [0], [-1]),
    "halves": lambda g: g.Split(g.picked, num_outputs=2, outputs=2),
    "rows regrouped": lambda g: g.Reshape(g.picked, [2, -1]),
    "rows paired": lambda g: g.Reshape(g.picked, [-1, 8]),
    "fixed shape": lambda g: g.Reshape(g.picked, [30, 4]),
    "columns flattened": lambda g: g.Flatten(g.Transpose(g.picked), axis=0),
    "product over the rows": lambda g: g.MatMul(g.Transpose(g.picked), g.picked),
    "range of the whole": lambda g: g.DynamicQuantizeLinear(g.picked, outputs=3),
    "size": lambda g: g.Size(g.picked),
    "counted": lambda g: g.Range(0, g.Gather(g.Shape(g.rows), 0), 1),
    "padded": lambda g: g.Pad(g.picked, [0, 0, 1, 0]),
}


@pytest.mark.parametrize("name", MIXED)
def test_what_would_mix_in_the_padding_runs_on_a_decided_size(name):
    """A run for which ONNX Runtime finds no result must fail too."""
    source = Head().built(MIXED[name])
    model, compared = qnnc.compile(source, "reference"), 0
    assert not any("<=" in str(size) for spec in model.outputs for size in spec.shape)
    for feed in feeds():
        try:
            expected = run_onnx_runtime(source, feed)
        except Exception:  # its errors have no base class of their own
            with pytest.raises(qnnc.InputError):
                model.run(feed)
            continue
        for ours, theirs in zip(model.run(feed), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9, strict=True)
        compared += 1
    assert compared


def test_a_decided_size_must_agree_with_a_number():
    source = Head().built(lambda g: g.Concat(g.picked, np.ones((30, 1), F32), axis=1))
    model, (_, one, _, full) = qnnc.compile(source, "reference"), feeds()
    assert_same_bits(model.run(full), run_onnx_runtime(source, full))
    with pytest.raises(qnnc.InputError, match=r"4_0': the model needs 30 <= .* is 1$"):
        model.run(one)


def test_a_decided_size_must_broadcast_with_a_number():
    source = Head().built(lambda g: g.Add(g.numbers, np.arange(30)))
    model, (_, one, some, full) = qnnc.compile(source, "reference"), feeds()
    for feed in one, full:
        assert_same_bits(model.run(feed), run_onnx_runtime(source, feed))
    with pytest.raises(qnnc.InputError, match="4_0': it has sizes that do not broadcast"):
        model.run(some)
