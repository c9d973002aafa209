"""Models that recur, branch and speak, from one saved compile each, beside ONNX Runtime."""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from compare import (
    FOLDER,
    STEERED,
    ensure_models,
    feeds_for,
    print_header,
    print_row,
    time_interleaved,
)
from engines import Feed, Runner, open_exact_onnx_runtime, open_onnx_runtime

import qnnc

QUANTIZED_VOICES = ["piper.dyn", "kokoro.dyn"]
"""One flipped rounding moves a duration, and every sample after it."""
FRAME = 1024
SILENCE = 1e-5
TURN_MS = 50


def compiled_and_loaded(path: Path, threads: int) -> tuple[Runner, float]:
    """And the seconds of a compile with an empty cache."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["QNNC_CACHE_DIR"] = scratch
        started = time.perf_counter()
        model = qnnc.compile(path)
        seconds = time.perf_counter() - started
        model.save(saved := Path(scratch, "model.qnnc"))
        loaded = qnnc.load(saved, threads=threads)
    return (lambda feed: loaded.run(feed)[0]), seconds


def mean_spectrum(sound: np.ndarray) -> np.ndarray:
    """In decibels."""
    frames = np.lib.stride_tricks.sliding_window_view(sound.ravel(), FRAME)[:: FRAME // 4]
    return 20 * np.log10(abs(np.fft.rfft(frames * np.hanning(FRAME))) + SILENCE).mean(0)


def distance(found: np.ndarray, expected: np.ndarray) -> str:
    return f"{np.linalg.norm(found - expected) / np.linalg.norm(expected):.2%}"


def voice_distance(found: np.ndarray, expected: np.ndarray) -> str:
    spectrum = abs(mean_spectrum(found) - mean_spectrum(expected)).mean()
    return f"length {found.size / expected.size - 1:+.1%}, spectrum {spectrum:.2f} dB"


def race(ours: Runner, peer: Runner, feed: Feed, rounds: int) -> tuple[float, float]:
    runners = {"qnnc": ours, "peer": peer}
    slowest = max(map(min, time_interleaved(runners, feed, 1, runs=1).values()))
    times = time_interleaved(runners, feed, rounds, runs=max(1, int(TURN_MS / slowest)))
    return min(times["qnnc"]), min(times["peer"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=STEERED)
    parser.add_argument("--folder", type=Path, default=FOLDER)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()

    print_header("Compile, s", "Input", "From the exact mode", "qnnc", "ONNX Runtime", "Speed-up")
    ratios: dict[str, list[float]] = {}
    for path in ensure_models(options.folder, options.models):
        ours, seconds = compiled_and_loaded(path, options.threads)
        exact = open_exact_onnx_runtime(path, 1, {})
        peer = open_onnx_runtime(path, options.threads, {})
        compare = voice_distance if path.stem in QUANTIZED_VOICES else distance
        for feed in feeds_for(path):
            shape = "x".join(map(str, next(iter(feed.values())).shape))
            error = compare(ours(feed), exact(feed))
            mine, theirs = race(ours, peer, feed, options.rounds)
            ratios.setdefault(path.stem, []).append(theirs / mine)
            figures = f"{mine:.4g}", f"{theirs:.4g}", f"{theirs / mine:.2f}"
            print_row(path, f"{seconds:.0f}", shape, error, *figures)
    mean = statistics.geometric_mean(map(statistics.geometric_mean, ratios.values()))
    print(f"\nGeometric mean: {mean:.2f}")


if __name__ == "__main__":
    main()
