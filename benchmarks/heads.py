"""Times TopK and NonMaxSuppression at a detector's sizes, beside ONNX Runtime."""

import argparse
import timeit
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

import qnnc

BOXES, CLASSES, OBJECTS = 8400, 80, 40
UNLIMITED = np.iinfo(np.int64).max

Arrays = dict[str, NDArray[Any]]


def scene() -> Arrays:
    """Each box lies near one of a few objects, and a tenth score well for that object's class."""
    random = np.random.default_rng(0)
    objects = random.uniform([0, 0, 30, 30], [640, 640, 200, 200], (OBJECTS, 4))
    nearest = random.integers(OBJECTS, size=BOXES)
    boxes = objects[nearest] + random.normal(0, 8, (BOXES, 4))
    scores = random.random((CLASSES, BOXES)) * 0.01
    scores[nearest, np.arange(BOXES)] = random.random(BOXES) ** 13
    return {"boxes": boxes[None].astype(np.float32), "scores": scores[None].astype(np.float32)}


def model_of(nodes: list[onnx.NodeProto], feed: Arrays, **constants: Any) -> onnx.ModelProto:
    inputs = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, array.shape)
        for name, array in feed.items()
    ]
    outputs = list(map(helper.make_empty_tensor_value_info, nodes[-1].output))
    tensors = [numpy_helper.from_array(np.array([x]), name) for name, x in constants.items()]
    graph = helper.make_graph(nodes, "head", inputs, outputs, tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def cases() -> Iterator[tuple[str, onnx.ModelProto, Arrays]]:
    feed = scene()
    flat = {"scores": feed["scores"].transpose(0, 2, 1).reshape(1, -1).copy()}
    top_k = helper.make_node("TopK", ["scores", "k"], ["values", "indices"])
    yield "TopK, 300", model_of([top_k], flat, k=300), flat

    inputs = [*feed, "most", "iou", "lowest"]
    suppress = helper.make_node("NonMaxSuppression", inputs, ["rows"], center_point_box=1)
    fetch = helper.make_node("GatherND", ["scores", "rows"], ["kept"])
    for label, most in ("100", 100), ("unlimited", UNLIMITED):
        for nodes, lowest in ([suppress], 0.25), ([suppress], 0.001), ([suppress, fetch], 0.25):
            limits = {"most": most, "iou": np.float32(0.45), "lowest": np.float32(lowest)}
            then = ", then GatherND" * (fetch in nodes)
            yield f"NMS, {label}, above {lowest}{then}", model_of(nodes, feed, **limits), feed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    threads = parser.parse_args().threads
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    print("| Head | Rows | qnnc, ms | ONNX Runtime, ms |\n|---|--:|--:|--:|")
    for name, model, feed in cases():
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        runs = (
            partial(qnnc.compile(model, threads=threads).run, feed),
            partial(session.run, None, feed),
        )
        ours, theirs = (run() for run in runs)
        np.testing.assert_equal(ours, theirs)
        times = [min(timeit.repeat(run, number=1, repeat=20)) * 1000 for run in runs]
        rows = max(np.asarray(ours[0]).shape)
        print(f"| {name} | {rows} | {times[0]:.2f} | {times[1]:.2f} |")


if __name__ == "__main__":
    main()
