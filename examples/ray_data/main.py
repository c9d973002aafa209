"""Calibrate by shards and score a data set, with Ray Data. It needs `pip install "ray[data]"`.

    python examples/ray_data/main.py                  # on a local Ray instance
    python examples/ray_data/main.py --address auto   # on a running cluster

sharded.py is the part to copy. ../digits/train.py credits the data.
"""

import argparse
from importlib import import_module
from pathlib import Path

import local_ray
import numpy as np
import onnx
from onnx import numpy_helper

import qnnc

DIGITS = Path(__file__).resolve().parent.parent / "digits" / "held_out.npz"


def float_model(images: np.ndarray, labels: np.ndarray) -> onnx.ModelProto:
    """A random hidden layer, and an output layer that is fitted by least squares."""
    first = np.random.default_rng(0).standard_normal((64, 96))
    second = np.linalg.lstsq(np.maximum(images @ first, 0), np.eye(10)[labels])[0]
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        digits (float[batch, 64] image) => (float[batch, 10] logits) {
            sums = MatMul(image, first)
            hidden = Relu(sums)
            logits = MatMul(hidden, second)
        }""")
    for name, weights in (("first", first), ("second", second)):
        model.graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), name))
    return model


def main() -> int:
    parser = argparse.ArgumentParser(description="Calibrate and score with Ray Data.")
    parser.add_argument("--address", help="of a Ray cluster; by default, one starts here")
    parser.add_argument("--workers", type=int, default=2, help="how many may score at once")
    options = parser.parse_args()
    address, workers = options.address, options.workers

    digits = np.load(DIGITS)
    images, labels = digits["pixels"].reshape(-1, 64) / np.float32(16), digits["labels"]
    seen, unseen = slice(None, 300), slice(300, None)
    model = float_model(images[seen], labels[seen])

    with local_ray.started(workers) if address is None else import_module("ray").init(address):
        import ray  # only now, because it reads local_ray's settings as it is imported
        from sharded import quantize, score

        ray.data.DataContext.get_current().enable_progress_bars = False
        rows = [
            {"id": index, "image": image, "label": label}
            for index, (image, label) in enumerate(zip(images, labels, strict=True))
        ]
        quantized = quantize(model, ray.data.from_items(rows[seen], override_num_blocks=3))
        scored = score(quantized, ray.data.from_items(rows[unseen], override_num_blocks=3), workers)
        results = sorted(scored.take_all(), key=lambda row: row["id"])

    correct = np.mean([row["logits"].argmax() == row["label"] for row in results])
    is_same_model = quantized == qnnc.quantize(model, images[seen])
    (logits,) = qnnc.compile(quantized).run(images[unseen])
    is_same_scores = np.array_equal([row["logits"] for row in results], logits)
    print(f"accuracy: {correct:.1%} on {len(results)} digits")
    print(f"the model equals that of one process: {is_same_model}")
    print(f"the scores equal those of one process: {is_same_scores}")
    return not (is_same_model and is_same_scores)


if __name__ == "__main__":
    raise SystemExit(main())
