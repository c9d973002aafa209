"""Time qnnc beside LiteRT with XNNPACK on TFLite files, interleaved in one run."""

import argparse
import statistics
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from compare import FOLDER, cpu_name, print_header, print_row, time_interleaved
from engines import Feed, Runner
from make_tflite_models import write_models

import qnnc

RUNS_PER_TURN = 20


def open_litert(path: Path, threads: int) -> tuple[Runner, Feed]:
    """By default it hands every op that it can to XNNPACK. The inputs are random."""
    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()

    def run(feed: Feed) -> np.ndarray:
        for each in inputs:
            interpreter.set_tensor(each["index"], feed[each["name"]])
        interpreter.invoke()
        results = [interpreter.get_tensor(each["index"]) for each in outputs]
        return results[0]

    random = np.random.default_rng(0)
    return run, {n["name"]: random.integers(0, 256, n["shape"]).astype(n["dtype"]) for n in inputs}


def compare(path: Path, threads: int, rounds: int) -> tuple[list[str], float] | None:
    """A cell for each engine, and qnnc's speed as a multiple of LiteRT's."""
    try:
        litert, feed = open_litert(path, threads)
    except (RuntimeError, ValueError):
        return None
    model = qnnc.compile(path, threads=threads, shapes={name: x.shape for name, x in feed.items()})
    runners: dict[str, Runner] = {"qnnc": lambda feed: model.run(feed)[0], "LiteRT": litert}
    ours, theirs = time_interleaved(runners, feed, rounds, RUNS_PER_TURN).values()
    cells = [f"{1e3 * min(n):,.0f} / {1e3 * statistics.median(n):,.0f}" for n in (ours, theirs)]
    return cells, min(theirs) / min(ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="default: six with seeded weights")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=10, help=f"of {RUNS_PER_TURN} runs each")
    options = parser.parse_args()
    if missing := [path for path in options.files if not path.is_file()]:
        parser.error(f"there is no file {missing[0]}")
    paths = options.files or write_models(FOLDER)

    print(f"\n{cpu_name()}, TFLite files on {options.threads} thread(s): best / median µs")
    print_header("qnnc", "LiteRT with XNNPACK", "Speed-up")
    ratios = []
    for path in paths:
        if measured := compare(path, options.threads, options.rounds):
            print_row(path, *measured[0], f"{measured[1]:.2f}")
            ratios.append(measured[1])
        else:
            print_row(path, "", "cannot load", "")
    if ratios:
        print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
