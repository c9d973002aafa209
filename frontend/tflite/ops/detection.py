"""The post-processing of detectors: from boxes or anchors, and scores, to the best few."""

from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.base import check_rank, require_equal
from qnnc.dialects.tensors import FLOAT32, FLOAT64, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.float64_functions import apply
from qnnc.frontend.emit.ranges import take_range
from qnnc.frontend.tflite.node import Node, converts
from qnnc.frontend.tflite.ops.conversions import real_values
from qnnc.frontend.tflite.ops.reductions import top_of_rows

_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)


def _count(node: Node, name: str, *default: int) -> int:
    if not 1 <= (value := node.option(name, *default)) < 2**31:
        raise ModelError(f"its {name} must be positive, not {value}")
    return int(value)


def _columns(node: Node, matrix: Any, start: int, stop: int) -> Any:
    return node.wrap(take_range(node, matrix.value, 1, range(start, stop)))


def _boxes(node: Node, count: int) -> SSAValue:
    """Two corners for each anchor, from the offset of a centre and the logarithm of a size."""
    codes, anchors = (real_values(node, n).reshape(count, -1).astype(FLOAT64) for n in (0, 2))
    scales = np.array([node.option(f"{name}_scale") for name in "yxhw"], FLOAT32).astype(FLOAT64)
    middles, sizes = _columns(node, anchors, 0, 2), _columns(node, anchors, 2, 4)
    centres = (_columns(node, codes, 0, 2) / scales[:2] * sizes + middles).astype(FLOAT32)
    growth = node.wrap(apply(node, nn.ExpOp, (_columns(node, codes, 2, 4) / scales[2:]).value))
    halves = (growth * 0.5 * sizes).astype(FLOAT32)
    return node.emit(nn.ConcatenateOp([(centres - halves).value, (centres + halves).value], 1))


def _just_below(threshold: Any) -> np.float32:
    """For a comparison in which a value may equal it."""
    return np.nextafter(np.float32(threshold), np.float32(-np.inf))


def _thresholds(node: Node) -> tuple[np.float32, np.float32]:
    """The overlap above which a box is dropped, and the score above which it counts."""
    if node.op_type.startswith("NON_MAX"):
        overlap, score = (_constant_float(node, index, "thresholds") for index in (3, 4))
        if not 0 < overlap <= 1:
            raise UnsupportedError(f"its IoU threshold must be above 0 and at most 1: {overlap}")
        return _just_below(overlap), score
    overlap, score = (node.option(f"nms_{name}_threshold") for name in ("iou", "score"))
    return np.float32(overlap), _just_below(score)


def _constant_float(node: Node, index: int, role: str) -> np.float32:
    if (array := node.constant(index, role)).size != 1:
        raise ModelError(f"input {index} must be one number, not {array.size}")
    return np.float32(array.item())


def _suppressed(node: Node, boxes: SSAValue, scores: Any, room: int) -> tuple[Any, Any, Any]:
    """The class and the box of each row of the result, and how many rows are in use."""
    limits = np.int64(room), *_thresholds(node)
    images = node.reshape(boxes, (1, -1, 4)), scores.reshape(1, -1, shape_of(boxes)[0]).value
    limit, overlap, lowest = (node.materialize(np.asarray(each)) for each in limits)
    op = node.builder.insert(nn.NonMaxSuppressionOp(*images, limit, overlap, lowest, room))
    node.label(op)
    rows = node.wrap(op.selected)
    classes, picked = (_columns(node, rows, n, n + 1).reshape(-1).astype(_INT32) for n in (1, 2))
    return classes, picked, node.wrap(op.count)


def _by_best_class(node: Node, boxes: SSAValue, scores: Any, room: int) -> tuple[Any, ...]:
    """Each box competes once, with its best score."""
    if min(_count(node, "max_classes_per_detection"), shape_of(scores.value)[1]) > 1:
        raise UnsupportedError("more than one class for a detection is not supported")
    best = node.wrap(node.emit(nn.ReduceMaxOp(scores.value, [1])))
    _, picked, count = _suppressed(node, boxes, best, room)
    rows = node.gather(scores.value, picked.value, 0)
    found = node.emit(nn.ArgMaxOp(rows, 1)), node.emit(nn.ReduceMaxOp(rows, [1]))
    return picked, *(node.wrap(each).reshape(-1) for each in found), count


def _by_each_class(node: Node, boxes: SSAValue, scores: Any, room: int) -> tuple[Any, ...]:
    """Each class keeps its own boxes, and the best of them all are taken."""
    anchors, width = shape_of(scores.value)
    each = min(_count(node, "detections_per_class", 100), room)
    by_class = node.wrap(node.transpose(scores.value, (1, 0)))
    classes, picked, count = _suppressed(node, boxes, by_class, each)
    kept = node.gather(by_class.reshape(-1).value, (classes * anchors + picked).value, 0)
    kept = node.select(node.less(node.count(0, width * each), count.value), kept, -np.inf)
    padded = nn.PadOp(kept, node.scalar(-np.inf, FLOAT32), [0], [max(room - width * each, 0)])
    best, rows = top_of_rows(node, node.emit(padded), room)
    picked, classes = (node.wrap(node.gather(n.value, rows, 0)) for n in (picked, classes))
    return picked, classes, node.wrap(best), np.minimum(count, room)


@converts("TFLite_Detection_PostProcess")
def detect(node: Node) -> list[Any]:
    """The boxes, their classes, their scores and their count. Rows past that count hold zeros."""
    for index in range(2):
        batch, *_ = check_rank(f"input {index}", node.input(index), 3, "batch, anchors and values")
        require_equal(batch, 1, f"it takes one image, not {batch}")
    _, anchors, width = map(int, node.shape(1))
    classes, room = _count(node, "num_classes"), _count(node, "max_detections")
    if not 0 <= width - classes <= 1:
        raise ModelError(f"it has {width} scores for {classes} classes")
    scores = _columns(node, real_values(node, 1).reshape(anchors, width), width - classes, width)
    boxes = _boxes(node, anchors)
    choose = _by_each_class if node.option("use_regular_nms", False) else _by_best_class
    picked, labels, best, count = choose(node, boxes, scores, room)
    is_used = (node.wrap(node.count(0, room)) < count).reshape(1, room)
    corners = node.wrap(node.gather(boxes, picked.value, 0))
    return [
        np.where(is_used.reshape(1, room, 1), corners, 0),
        np.where(is_used, labels.astype(FLOAT32), 0),
        np.where(is_used, best, 0),
        count.astype(FLOAT32).reshape(1),
    ]


@converts("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def suppress(node: Node) -> list[Any]:
    """The indices, for V5 their scores, and their count. Entries past that count hold zeros."""
    has_scores = node.op_type.endswith("V5")
    if has_scores and _constant_float(node, 5, "sigma"):
        raise UnsupportedError("soft suppression is not supported")
    if (room := node.constant_int(2, "limit")) < 1:
        raise ModelError(f"its limit must be positive, not {room}")
    _, width = check_rank("its boxes", node.floats(0), 2, "boxes x 4")
    require_equal(width, 4, f"a box has 4 coordinates, not {width}")
    first, second = (_columns(node, node.array(0), start, start + 2) for start in (0, 2))
    corners = [limit(first, second).value for limit in (np.minimum, np.maximum)]
    boxes, scores = node.emit(nn.ConcatenateOp(corners, 1)), node.wrap(node.floats(1))
    _, picked, count = _suppressed(node, boxes, scores, room)
    best = node.wrap(node.gather(scores.value, picked.value, 0))
    best = np.where(node.wrap(node.count(0, room)) < count, best, 0)
    return [picked, *[best] * has_scores, count.astype(_INT32)]
