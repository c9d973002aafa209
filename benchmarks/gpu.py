"""Check qnnc's bits on a CUDA GPU, and time it beside PyTorch in fp16 and cuBLAS in int8.

The weights are seeded, so nothing is downloaded.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import qnnc
from qnnc.codegen.gpu.hardware import CUDA
from qnnc.codegen.targets import GPU_TARGETS
from qnnc.runtime.gpu.devices import why_no_device

VIT_TOKENS = 197
VIT_PRODUCTS = [(768, 768), (768, 3072), (3072, 768)]
"""The depth and the columns of each."""
CALIBRATION_IMAGES = 2
GOAL = 2


def newest_target() -> str:
    targets = [each for each in GPU_TARGETS.values() if each.platform == CUDA]
    if reason := why_no_device(targets[0].name):
        sys.exit(f"this benchmark needs a CUDA GPU: {reason}")
    return [each.name for each in targets if why_no_device(each.name) is None][-1]


@dataclass(frozen=True)
class Race:
    peer: Any
    target: str
    emulate: bool
    repeats: int

    def checked_seconds(self, name: str, source: Any, feed: dict[str, np.ndarray]) -> float:
        """A time counts only once the GPU has given the CPU's bits."""
        shapes = {key: array.shape for key, array in feed.items()}
        model: Any = qnnc.compile(source, self.target, shapes=shapes, emulate=self.emulate)
        expected = qnnc.compile(source, shapes=shapes).run(feed)
        for way in ("launch by launch", "as a graph")[: 1 if self.emulate else 2]:
            if [n.tobytes() for n in model.run(feed)] != [n.tobytes() for n in expected]:
                sys.exit(f"{name} does not give the CPU's bits on {self.target}, {way}")
        return model.time_kernels(feed, self.repeats)

    def network_rows(self, name: str, images: np.ndarray, batches: list[int]) -> Iterator[str]:
        floats, time_peer = self.peer.network(name, images[:CALIBRATION_IMAGES])
        key = floats.graph.input[0].name
        samples = ({key: each[None]} for each in images[:CALIBRATION_IMAGES])
        quantized = qnnc.quantize(
            floats, samples, method="minmax", smoothing=False, bias_correction=False
        )
        for batch in batches:
            ours = self.checked_seconds(name, quantized, {key: images[:batch]})
            theirs = time_peer(images[:batch])
            verdict = "met" if theirs >= GOAL * ours else "missed"
            yield f"| {name} | {batch} | {_cells(ours, theirs)} | {theirs / ours:.2f} | {verdict} |"

    def product_row(self, rows: int, depth: int, columns: int) -> str:
        random, b, name = np.random.default_rng(0), qnnc.Builder(), f"{rows} x {depth} x {columns}"
        x, weights = (
            random.integers(-128, 128, (each, depth), np.int8) for each in (rows, columns)
        )
        source = b.build(b.dense(b.input("x", x.shape, "int8"), weights))
        ours = self.checked_seconds(name, source, {"x": x})
        return f"| {name} | {_cells(ours, *self.peer.product_seconds(x, weights))} |"


def _cells(*seconds: float) -> str:
    return " | ".join(f"{1000 * each:.3f}" for each in seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=["resnet50", "vit-base"])
    parser.add_argument("--target", help="default: the newest that the GPU runs")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument(
        "--emulate", action="store_true", help="try it with no GPU; the times mean nothing"
    )
    options = parser.parse_args()
    target = options.target or ("cuda-sm80" if options.emulate else newest_target())
    from gpu_peer import Peer  # all else is tested without PyTorch

    race = Race(Peer(options.emulate, options.repeats), target, options.emulate, options.repeats)
    count = max(CALIBRATION_IMAGES, *options.batches)
    images = np.random.default_rng(0).standard_normal((count, 3, 224, 224), np.float32)

    print(f"{race.peer.name}, {target}: mean ms, with the inputs on the device")
    print(
        f"\n| Model | Batch | qnnc | PyTorch fp16 | Speed-up | {GOAL}x |\n|---|--:|--:|--:|--:|---|"
    )
    for name in options.networks:
        for row in race.network_rows(name, images, options.batches):
            print(row, flush=True)
    print("\n| Product | qnnc | cuBLAS int8 | cuBLAS fp16 |\n|---|--:|--:|--:|")
    for batch in options.batches:
        for depth, columns in VIT_PRODUCTS:
            print(race.product_row(batch * VIT_TOKENS, depth, columns), flush=True)


if __name__ == "__main__":
    main()
