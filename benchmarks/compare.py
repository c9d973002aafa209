"""Time qnnc beside ONNX Runtime and OpenVINO, interleaved in one run."""

import argparse
import platform
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from costs import measure_costs
from engines import ENGINES, Feed, Runner, open_literal_onnx_runtime

MODELS = ["resnet18.qdq", "resnet50.qdq"]
FOLDER = Path(__file__).resolve().parent.parent / "build" / "models"

RUNS_PER_TURN = 5
PAUSE_SECONDS = 0.1  # for the last engine's workers to stop spinning


def time_interleaved(runners: dict[str, Runner], feed: Feed, rounds: int) -> dict[str, list[float]]:
    """Milliseconds for each run. The engines take turns, so that they meet the same noise."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, run in runners.items():
            time.sleep(PAUSE_SECONDS)
            run(feed)  # warms the caches and wakes the workers
            for _ in range(RUNS_PER_TURN):
                started = time.perf_counter()
                run(feed)
                times[name].append(1000 * (time.perf_counter() - started))
    return times


def compare(path: Path, feed: Feed, threads: int, rounds: int) -> None:
    expected = open_literal_onnx_runtime(path)(feed)
    runners: dict[str, Runner] = {}
    for name, open_engine in ENGINES.items():
        try:
            runners[name] = open_engine(path, threads, feed)
        except RuntimeError:
            print(f"| {path.stem} | {threads} | {name} | cannot load it | | | |")
    times = time_interleaved(runners, feed, rounds)
    for name, run in runners.items():
        error = np.linalg.norm(run(feed) - expected) / np.linalg.norm(expected)
        best, median = min(times[name]), statistics.median(times[name])
        print(
            f"| {path.stem} | {threads} | {name} | {best:.1f} | {median:.1f} "
            f"| {best / min(times['qnnc']):.2f} | {error:.1%} |",
            flush=True,
        )


def cpu_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=f"default: {' '.join(MODELS)}")
    parser.add_argument(
        "--folder", type=Path, default=FOLDER, help="of NAME.qdq.onnx and NAME.inputs.npz"
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=10, help=f"of {RUNS_PER_TURN} runs each")
    parser.add_argument("--no-costs", action="store_true", help="skip the cold compiles")
    options = parser.parse_args()

    paths = [options.folder / f"{name}.onnx" for name in options.models]
    if missing := [path.stem for path in paths if not path.exists()]:
        if unknown := [name for name in missing if name not in MODELS]:
            sys.exit(f"{options.folder} has no {unknown[0]}.onnx, and only {MODELS} can be built")
        script = Path(__file__).with_name("make_models.py")
        subprocess.run([sys.executable, script, options.folder, *missing], check=True)
    inputs = {path: path.with_name(f"{path.name.partition('.')[0]}.inputs.npz") for path in paths}

    print(
        f"{cpu_name()}, batch 1. The error is the relative L2 distance from the graph as written."
    )
    if "OpenVINO" not in ENGINES:
        print("OpenVINO is not installed, so it is left out.")
    print("\n| Model | Threads | Engine | Best, ms | Median, ms | Best / qnnc's | Error |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for path in paths:
        for threads in options.threads:
            compare(path, dict(np.load(inputs[path])), threads, options.rounds)

    if not options.no_costs:
        print("\n| Model | Cold compile, s | Peak memory, MB | Load, s | Arena, MB |")
        print("|---|--:|--:|--:|--:|")
        for path in paths:
            print(f"| {path.stem} | {' | '.join(measure_costs(path, inputs[path]))} |", flush=True)


if __name__ == "__main__":
    main()
