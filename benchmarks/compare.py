"""Time qnnc beside ONNX Runtime and OpenVINO, interleaved in one run."""

import argparse
import itertools
import platform
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from accuracy import measure_accuracy
from costs import measure_costs
from engines import ENGINES, EXACT, Feed, Runner, reference_output

MODELS = [
    *("resnet18.qdq", "resnet18.qop", "resnet18.s8", "resnet50.qdq", "mobilenetv2.qdq", "unet.qdq"),
    *("vit-base.qdq", "distilbert-sst2.qdq", "distilbert-sst2.dyn", "minilm.dyn"),
    *("detector.qdq", "wav2vec2.dyn"),
]
OUTSIDE_THE_MEAN = ["resnet18.qop", "resnet18.s8", "detector.qdq", "wav2vec2.dyn"]
STEERED = ["bilstm.dyn", "crnn.dyn", "silero.f32", "piper.f32", "piper.dyn", "kokoro.dyn"]
BUILDERS = {
    **dict.fromkeys([*MODELS, "resnet50.batch", "vit-base.batch"], "make_models.py"),
    **dict.fromkeys(STEERED, "make_steered_models.py"),
}
FOLDER = Path(__file__).resolve().parent.parent / "build" / "models"

RUNS_PER_TURN = 5
PAUSE_SECONDS = 0.1  # for the last engine's workers to stop spinning


def time_interleaved(
    runners: dict[str, Runner], feed: Feed, rounds: int, runs: int = RUNS_PER_TURN
) -> dict[str, list[float]]:
    """Milliseconds for each run. The engines take turns, so that they meet the same noise."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, run in runners.items():
            time.sleep(PAUSE_SECONDS)
            run(feed)  # warms the caches and wakes the workers
            for _ in range(runs):
                started = time.perf_counter()
                run(feed)
                times[name].append(1000 * (time.perf_counter() - started))
    return times


def compare(
    path: Path, feed: Feed, expected: np.ndarray, threads: int, rounds: int
) -> tuple[list[str], float]:
    """A cell for each engine, and qnnc's speed as a multiple of the fastest other's."""
    runners: dict[str, Runner] = {}
    for name, open_engine in ENGINES.items():
        with suppress(RuntimeError):  # OpenVINO refuses some files
            runners[name] = open_engine(path, threads, feed)
    times = time_interleaved(runners, feed, rounds)

    def cell(name: str) -> str:
        error = np.linalg.norm(runners[name](feed) - expected) / np.linalg.norm(expected)
        return f"{min(times[name]):.1f} / {statistics.median(times[name]):.1f} ({error:.1%})"

    cells = [cell(name) if name in runners else "cannot load" for name in ENGINES]
    ours = min(times.pop("qnnc"))
    return cells, min(map(min, times.values())) / ours


def print_header(*titles: str) -> None:
    print(f"\n| Model | {' | '.join(titles)} |\n|---|{'--:|' * len(titles)}")


def print_row(path: Path, *cells: str) -> None:
    print(f"| {path.stem} | {' | '.join(cells)} |", flush=True)


def cpu_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()


def ensure_models(folder: Path, names: list[str]) -> list[Path]:
    paths = [folder / f"{name}.onnx" for name in names]
    missing = [path.stem for path in paths if not path.exists()]
    if unknown := [name for name in missing if name not in BUILDERS]:
        sys.exit(f"{folder} has no {unknown[0]}.onnx, and only {[*BUILDERS]} can be built")
    for script, wanted in itertools.groupby(missing, BUILDERS.__getitem__):
        command = [sys.executable, Path(__file__).with_name(script), folder, *wanted]
        subprocess.run(command, check=True)
    return paths


def ensure_decoders(folder: Path, names: list[str]) -> list[Path]:
    if missing := [name for name in names if not (folder / name).exists()]:
        builder = Path(__file__).with_name("make_decoders.py")
        subprocess.run([sys.executable, builder, folder, *missing], check=True)
    return [folder / name for name in names]


def input_files(path: Path) -> list[Path]:
    """Those of NAME.FORM.onnx are NAME.inputs*.npz."""
    return sorted(path.parent.glob(f"{path.name.partition('.')[0]}.inputs*.npz"))


def feeds_for(path: Path) -> list[Feed]:
    return [dict(np.load(file)) for file in input_files(path)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="default: all")
    parser.add_argument(
        "--folder", type=Path, default=FOLDER, help="of NAME.qdq.onnx and NAME.inputs.npz"
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=10, help=f"of {RUNS_PER_TURN} runs each")
    parser.add_argument("--no-costs", action="store_true", help="skip the cold compiles")
    parser.add_argument("--accuracy", action="store_true", help="score each NAME.eval.npz as well")
    options = parser.parse_args()

    paths = ensure_models(options.folder, options.models)

    print(
        f"{cpu_name()}, batch 1: best / median ms (relative L2 distance from the reference target)"
    )
    if "OpenVINO" not in ENGINES:
        print("OpenVINO is not installed, so it is left out.")
    if options.rounds:
        print_header("Threads", *ENGINES, "Speed-up over the fastest")
        ratios: dict[int, list[float]] = {threads: [] for threads in options.threads}
        for path in paths:
            expected = reference_output(path, feed := feeds_for(path)[0])
            for threads in options.threads:
                cells, ratio = compare(path, feed, expected, threads, options.rounds)
                print_row(path, str(threads), *cells, f"{ratio:.2f}")
                ratios[threads] += [] if path.stem in OUTSIDE_THE_MEAN else [ratio]
        for threads, each in ratios.items():
            if each:
                mean = statistics.geometric_mean(each)
                print(f"\nGeometric mean on {threads} thread(s): {mean:.2f}")

    if not options.no_costs:
        print_header(
            "Cold compile, s",
            "Peak memory, MB",
            "Load, s",
            "Arena, MB",
            "Growth, MB",
            "ONNX Runtime's",
        )
        for path in paths:
            print_row(path, *measure_costs(path, input_files(path)[0]))

    if options.accuracy:
        print_header("Top-1, qnnc", f"Top-1, {EXACT}")
        for path in paths:
            if (samples := path.with_name(f"{path.name.partition('.')[0]}.eval.npz")).exists():
                print_row(path, *measure_accuracy(path, samples))


if __name__ == "__main__":
    main()
