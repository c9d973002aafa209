"""Compare qnnc's quantizer, at its defaults, with ONNX Runtime's: accuracy, size and speed."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from compare import FOLDER, cpu_name, time_interleaved
from engines import Feed, Runner, open_exact_onnx_runtime, open_onnx_runtime, open_qnnc
from revisions import REVISIONS

PARTS = ("f32.onnx", "qdq.onnx", "calibration.npz", "eval.npz")
TITLES = [
    *("Model", "Error", "Theirs", "Ratio", "Top-1, float", "Top-1", "Theirs"),
    *("Size / theirs", "Time / theirs", "Speed-up over float", "Quantizing, s", "Memory, MB"),
]

# A child's `ru_maxrss` starts from its parent's on Linux, whereas VmHWM starts afresh.
_QUANTIZE = """
import pathlib, resource, sys
from qnnc.tools.cli import main
if main(["quantize", *sys.argv[1:]]):
    sys.exit(1)
if sys.platform == "linux":
    print(1024 * int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]))
else:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def quantize(floats: Path, data: Path, output: Path, threads: int) -> list[str]:
    """The seconds and the megabytes that the command takes, with an empty cache."""
    arguments = [floats, "--data", data, "-o", output, "--threads", str(threads)]
    environment = os.environ | {"QNNC_CACHE_DIR": str(output.parent)}
    started = time.perf_counter()
    printed = subprocess.check_output(
        [sys.executable, "-c", _QUANTIZE, *arguments], env=environment
    )
    return [f"{time.perf_counter() - started:.0f}", f"{int(printed.split()[-1]) / 1e6:.0f}"]


def measure(folder: Path, name: str, scratch: Path, threads: int, rounds: int) -> list[str]:
    floats, theirs, calibration, samples = (folder / f"{name}.{part}" for part in PARTS)
    ours = scratch / "ours.onnx"
    costs = quantize(floats, calibration, ours, threads)

    arrays = dict(np.load(samples))
    labels = arrays.pop("labels", None)
    count = len(next(iter(arrays.values())))
    feeds: list[Feed] = [{key: arrays[key][[index]] for key in arrays} for index in range(count)]
    runners = {
        "float": open_onnx_runtime(floats, threads, feeds[0]),
        "ours": open_qnnc(ours, threads, feeds[0]),
        "theirs": open_qnnc(theirs, threads, feeds[0]),
    }
    best = {key: min(times) for key, times in time_interleaved(runners, feeds[0], rounds).items()}

    def outputs(run: Runner) -> np.ndarray:
        return np.concatenate([run(feed).reshape(1, -1) for feed in feeds])

    exact = open_exact_onnx_runtime(theirs, threads, feeds[0])
    expected, *actual = map(outputs, (runners["float"], runners["ours"], exact))
    errors = [np.linalg.norm(each - expected) / np.linalg.norm(expected) for each in actual]
    scores = [
        "" if labels is None else f"{np.mean(each.argmax(axis=1) == labels):.1%}"
        for each in (expected, *actual)
    ]
    ratios = [
        ours.stat().st_size / theirs.stat().st_size,
        best["ours"] / best["theirs"],
        best["float"] / best["ours"],
    ]
    accuracy = [*(f"{error:.2%}" for error in errors), f"{errors[0] / errors[1]:.2f}", *scores]
    return [name, *accuracy, *(f"{ratio:.2f}" for ratio in ratios), *costs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(REVISIONS), help="default: all")
    parser.add_argument(
        "--folder", type=Path, help=f"of your own NAME.{{{','.join(PARTS)}}}; nothing is downloaded"
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=6, help="of timing")
    options = parser.parse_args()

    folder = options.folder or FOLDER.with_name("float-models")
    for name in options.models:
        missing = [part for part in PARTS if not (folder / f"{name}.{part}").exists()]
        is_ours = options.folder is None and name in REVISIONS
        if missing and not is_ours:
            sys.exit(f"{folder} has no {name}.{missing[0]}")
        if missing:
            script = Path(__file__).with_name("make_float_models.py")
            subprocess.run([sys.executable, script, folder, name], check=True)
        if is_ours:
            print("{} is {} at revision {}".format(name, *REVISIONS[name]))

    print(f"{cpu_name()}, batch 1, {options.threads} thread(s); theirs is ONNX Runtime's quantizer")
    print(f"\n| {' | '.join(TITLES)} |\n|---|{'--:|' * (len(TITLES) - 1)}")
    for name in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            cells = measure(folder, name, Path(scratch), options.threads, options.rounds)
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
