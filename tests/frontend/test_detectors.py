"""A YOLO-style network with seeded weights, and both its heads, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnxruntime import quantization
from support import Graph, assert_same_bits, run_onnx_runtime

import qnnc

F32, FLOAT = np.float32, TensorProto.FLOAT
SIDE, CLASSES, BINS, MOST = 64, 6, 4, 25


class Detector(Graph):
    """Two scales, a top-down path, and boxes decoded from distributions over distances."""

    def __init__(self, batch):
        super().__init__()
        self.random = np.random.default_rng(0)
        images = self.input("images", (batch, 3, SIDE, SIDE), F32)
        fine = self.block(self.silu(self.silu(images, 3, 8, stride=2), 8, 16, stride=2), 16)
        coarse = self.silu(fine, 16, 16, stride=2)
        upsampled = self.Resize(coarse, None, F32([1, 1, 2, 2]), mode="nearest")
        fine = self.silu(self.Concat(upsampled, fine, axis=1), 32, 16, kernel=1)
        channels = 4 * BINS + CLASSES
        levels = [
            self.Reshape(self.conv(x, 16, channels), [0, channels, -1]) for x in (fine, coarse)
        ]
        distances, logits = self.Split(
            self.Concat(*levels, axis=2), [4 * BINS, CLASSES], axis=1, outputs=2
        )
        self.boxes, self.scores = self.decoded(distances), self.Sigmoid(logits)

    def conv(self, x, inputs, outputs, kernel=1, stride=1):
        shape = outputs, inputs, kernel, kernel
        weights = self.random.normal(0, 1.6 / kernel / inputs**0.5, shape).astype(F32)
        bias = self.random.normal(0, 0.1, outputs).astype(F32)
        return self.Conv(x, weights, bias, strides=[stride] * 2, pads=[kernel // 2] * 4)

    def silu(self, x, inputs, outputs, kernel=3, stride=1):
        x = self.conv(x, inputs, outputs, kernel, stride)
        return self.Mul(x, self.Sigmoid(x))

    def block(self, x, channels):
        half = channels // 2
        kept, changed = self.Split(x, [half, half], axis=1, outputs=2)
        residual = self.Add(changed, self.silu(changed, half, half))
        return self.silu(self.Concat(kept, changed, residual, axis=1), 3 * half, channels, kernel=1)

    def decoded(self, distances):
        """To (image, box, centre and sides), in pixels."""
        cells = [
            (x + 0.5, y + 0.5, stride)
            for stride in (4, 8)
            for y, x in np.ndindex(SIDE // stride, SIDE // stride)
        ]
        anchors, strides = np.split(F32(cells).T[None], [2], axis=1)
        odds = self.Softmax(
            self.Transpose(self.Reshape(distances, [0, 4, BINS, -1]), perm=[0, 2, 1, 3]), axis=1
        )
        expected = self.Conv(odds, np.arange(BINS, dtype=F32).reshape(1, BINS, 1, 1))
        before, after = self.Split(self.Reshape(expected, [0, 4, -1]), [2, 2], axis=1, outputs=2)
        low, high = self.Sub(anchors, before), self.Add(anchors, after)
        boxes = self.Concat(self.Div(self.Add(low, high), F32(2)), self.Sub(high, low), axis=1)
        return self.Transpose(self.Mul(boxes, strides), perm=[0, 2, 1])

    def suppression_head(self):
        """Rows of image, box, score and class."""
        limits = [MOST], F32([0.3]), F32([0.75])
        rows = self.NonMaxSuppression(self.boxes, self.scores, *limits, center_point_box=1)
        image, category = (
            self.Cast(self.Gather(rows, [each], axis=1), to=FLOAT) for each in (0, 1)
        )
        box = self.GatherND(self.boxes, self.Gather(rows, [0, 2], axis=1))
        score = self.Unsqueeze(self.GatherND(self.scores, rows), [1])
        return self.Concat(image, box, score, category, axis=1)

    def top_k_head(self):
        """For each image, its best boxes, and the best classes among those: box, score, class."""
        scores = self.Transpose(self.scores, perm=[0, 2, 1])

        def rows_of(x, indices, width):
            return self.GatherElements(
                x, self.Tile(self.Unsqueeze(indices, [2]), [1, 1, width]), axis=1
            )

        _, best = self.TopK(self.ReduceMax(scores, [2], keepdims=0), [MOST], outputs=2)
        boxes, scores = rows_of(self.boxes, best, 4), rows_of(scores, best, CLASSES)
        score, flat = self.TopK(self.Flatten(scores), [MOST], outputs=2)
        category = self.Cast(self.Mod(flat, CLASSES), to=FLOAT)
        columns = [self.Unsqueeze(each, [2]) for each in (score, category)]
        return self.Concat(rows_of(boxes, self.Div(flat, CLASSES), 4), *columns, axis=2)


def network(batch):
    """Its outputs are the boxes and scores, and then what each head makes of them."""
    g = Detector(batch)
    model = g.model(g.boxes, g.scores, g.suppression_head(), g.top_k_head())
    for output in model.graph.output:
        output.type.tensor_type.elem_type = FLOAT
    return model


def images(batch, seed=1):
    return {"images": np.random.default_rng(seed).standard_normal((batch, 3, SIDE, SIDE), F32)}


def heads_on_onnx_runtime(model, boxes, scores):
    """The model's heads alone. The least change to a score can reorder a head's rows."""
    names = [each.name for each in model.graph.output]
    known, nodes = set(names[:2]), []
    fed = {each.name for each in model.graph.initializer} | known
    for node in model.graph.node:
        if fed.issuperset(node.input) and known.isdisjoint(node.output):
            fed.update(node.output)
            nodes.append(node)
    inputs = [helper.make_tensor_value_info(name, FLOAT, None) for name in names[:2]]
    graph = helper.make_graph(
        nodes, "heads", inputs, model.graph.output[2:], model.graph.initializer
    )
    heads = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    return run_onnx_runtime(heads, dict(zip(names, (boxes, scores), strict=False)))


def assert_like_onnx_runtime(model, source, feed, tolerance):
    """`tolerance` is for the mean error of the boxes and scores, relative to their range."""
    boxes, scores, *heads = model.run(feed)
    for ours, theirs in zip((boxes, scores), run_onnx_runtime(source, feed), strict=False):
        assert abs(ours - theirs).mean() < tolerance * np.ptp(theirs)
    assert_same_bits(heads, heads_on_onnx_runtime(source, boxes, scores))
    assert 10 * len(boxes) < len(heads[0]) < CLASSES * MOST * len(boxes)


@pytest.mark.parametrize("target", ["reference", "host"])
def test_float_network(target):
    source = network(2)
    model = qnnc.compile(source, target)
    for ours, theirs in zip(model.run(images(2)), run_onnx_runtime(source, images(2)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, strict=True)
    assert_like_onnx_runtime(model, source, images(2), 1e-6)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = (images(1, seed) for seed in range(10, 14))

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize(
    ("form", "op_types", "target"),
    [
        ("QDQ", None, "host"),
        ("QOperator", ["Add", "Concat", "Conv", "Mul", "Resize", "Sigmoid", "Split"], "reference"),
    ],
)
def test_quantized_network_with_a_symbolic_batch(form, op_types, target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the quantizer leaves files in the working directory
    onnx.save(network("batch"), "float.onnx")
    quantization.quantize_static(
        "float.onnx",
        "quantized.onnx",
        Calibration(),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=op_types,
        per_channel=True,
        reduce_range=True,  # so that ONNX Runtime's own sums cannot saturate
    )
    source = onnx.load("quantized.onnx")
    model = qnnc.compile(source, target)
    assert model.outputs[2].shape == (f"<= {CLASSES * MOST} * batch", 7)
    for size in 1, 3:
        assert_like_onnx_runtime(model, source, images(size), 1e-3)
