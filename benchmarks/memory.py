"""Whether memory stays flat over many runs, and over many compile-and-drop cycles. Linux only.

python benchmarks/memory.py [MODEL] [--runs N] [--cycles N]
"""

import argparse
import gc
import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import qnnc
from qnnc.tools.samples import random_inputs

DIGITS = Path(__file__).resolve().parent.parent / "examples" / "digits" / "digits.qdq.onnx"


def resident_megabytes() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def measure(title: str, step: Callable[[int], object], count: int) -> None:
    readings = []
    for index in range(count):
        step(index)
        if index + 1 in (count // 10, count // 2, count):
            readings.append(f"{resident_megabytes():.1f}")
    threads = len(list(Path("/proc/self/task").iterdir()))
    print(f"| {title} | {count:,} | {' | '.join(readings)} | {threads} |", flush=True)


def dense_layer(seed: int) -> qnnc.Model:
    """Its batch is symbolic. It comes from the builder, so the cache does not hold it."""
    b = qnnc.Builder()
    weights = np.random.default_rng(seed).integers(-128, 128, (16 + seed % 50, 64), np.int8)
    sums = b.dense(b.input("x", ("batch", 64), "uint8"), weights)
    return qnnc.compile(b.build(b.requantize(sums, input_scale=1, output_scale=99)), threads=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=DIGITS, help="with fixed sizes")
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--cycles", type=int, default=200)
    options = parser.parse_args()

    print("| Step | Count | MB after a tenth | After half | At the end | Threads |")
    print("|---|--:|--:|--:|--:|--:|")
    model, symbolic = qnnc.compile(options.model, threads=1), dense_layer(0)
    inputs, rows = random_inputs(model, {}), np.ones((200, 64), np.uint8)
    measure("Run", lambda _: model.run(inputs), options.runs)
    measure("Run, with batches of 1 to 200", lambda i: symbolic.run(rows[i % 200 :]), options.runs)
    measure("Compile a new layer, run, drop", lambda i: dense_layer(i).run(rows), options.cycles)
    measure(
        "Compile from the cache, run, drop",
        lambda _: qnnc.compile(options.model, threads=2).run(inputs),
        options.cycles,
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        os.environ["QNNC_CACHE_DIR"] = folder
        main()
