"""Images and clips of any size from one saved model, against a specialized one and ONNX Runtime.

A model's input is an image, whose height and width are opened here, or a batch of clips.
"""

import argparse
import statistics
import tempfile
from operator import truediv
from pathlib import Path

import numpy as np
import onnx
from compare import FOLDER, ensure_models, print_header, time_interleaved
from engines import Feed, open_onnx_runtime, open_qnnc
from sizes import saved_and_loaded

import qnnc

IMAGES = [(224, 224), (384, 640)]
CLIPS = [(48_000,), (160_000,)]
GROWING_IMAGES = [(32, 32), (640, 640), (2016, 2016)]
GROWING_CLIPS = [(400,), (96_000,), (960_000,)]


def opened(path: Path, folder: Path) -> Path:
    model = onnx.load(path)
    del model.graph.value_info[:]
    sides = model.graph.input[0].type.tensor_type.shape.dim[2:]
    for side, name in zip(sides, ("height", "width"), strict=False):
        side.dim_param = name
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    onnx.save(model, copy := folder / path.name)
    return copy


def feed_for(model: qnnc.Model, size: tuple[int, ...]) -> Feed:
    (spec,) = model.inputs
    shape = (1, *spec.shape[1 : -len(size)], *size)
    return {spec.name: np.random.default_rng(0).standard_normal(shape, np.float32)}


def race(path: Path, model: qnnc.Model, size: tuple[int, ...], threads: int, rounds: int) -> str:
    feed = feed_for(model, size)
    runners = {
        "any": lambda feed: model.run(feed)[0],
        "fixed": open_qnnc(path, threads, feed),
        "peer": open_onnx_runtime(path, threads, feed),
    }
    general, fixed, peer = time_interleaved(runners, feed, rounds, runs=3).values()
    ratio = statistics.median(map(truediv, general, fixed))
    is_same = np.array_equal(runners["any"](feed), runners["fixed"](feed))
    return f"{min(general):.1f} | {min(fixed):.1f} | {ratio:.2f} | {is_same} | {min(peer):.1f}"


def cost(model: qnnc.Model, size: tuple[int, ...]) -> str:
    feed = feed_for(model, size)
    (times,) = time_interleaved({"any": lambda feed: model.run(feed)[0]}, feed, 1, runs=2).values()
    arena = model.sizing.resolve([each.shape for each in feed.values()]).arena_bytes
    return f"{'x'.join(map(str, size))}: {min(times):.1f} ms, {arena / 1e6:.1f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["unet.qdq", "resnet50.qdq"])
    parser.add_argument("--folder", type=Path, default=FOLDER)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()

    print_header("Size", "Any size", "Specialized", "Median ratio", "Same bits", "ONNX Runtime")
    growth: list[str] = []
    for source in ensure_models(options.folder, options.models):
        with tempfile.TemporaryDirectory() as scratch:
            path = opened(source, Path(scratch))
            model = saved_and_loaded(path, options.threads)
            is_image = len(model.inputs[0].shape) == 4
            for size in IMAGES if is_image else CLIPS:
                cells = race(path, model, size, options.threads, options.rounds)
                print(f"| {path.stem} | {'x'.join(map(str, size))} | {cells} |", flush=True)
        costs = (cost(model, size) for size in (GROWING_IMAGES if is_image else GROWING_CLIPS))
        growth.append(f"| {path.stem} | {' | '.join(costs)} |")
    print_header("Tiny: time, arena", "Larger", "Ten times that")
    print("\n".join(growth))


if __name__ == "__main__":
    main()
