"""One compiled model at many sizes: its speed, and that its bits are the specialized model's."""

import argparse
import statistics
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from compare import FOLDER, ensure_models, print_header, time_interleaved
from engines import Feed, open_onnx_runtime, open_qnnc

import qnnc

SEQUENCES = [(1, 8), (1, 24), (1, 128), (8, 64)]
BATCHES = [1, 3, 16]
MINILM, BATCHED = "minilm.dyn", ["resnet50.batch", "vit-base.batch"]


def tokens(random: np.random.Generator, shape: tuple[int, int]) -> Feed:
    ids = random.integers(1000, 30000, shape)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def saved_and_loaded(path: Path, threads: int) -> qnnc.Model:
    with tempfile.TemporaryDirectory() as scratch:
        qnnc.compile(path).save(saved := Path(scratch, "model.qnnc"))
        return qnnc.load(saved, threads=threads)


def compare_sequences(path: Path, threads: int, rounds: int) -> None:
    model, random = saved_and_loaded(path, threads), np.random.default_rng(0)
    print_header("Shape", "Any size", "Specialized", "Ratio", "Same bits", "ONNX Runtime")
    for shape in SEQUENCES:
        feed = tokens(random, shape)
        runners = {
            "any": lambda feed: model.run(feed)[0],
            "fixed": open_qnnc(path, threads, feed),
            "peer": open_onnx_runtime(path, threads, feed),
        }
        general, fixed, peer = map(min, time_interleaved(runners, feed, rounds).values())
        is_same = np.array_equal(runners["any"](feed), runners["fixed"](feed))
        times = f"{general:.2f} | {fixed:.2f} | {general / fixed:.2f}"
        print(f"| {path.stem} | {shape[0]}x{shape[1]} | {times} | {is_same} | {peer:.2f} |")


def serve_random_shapes(path: Path, threads: int, count: int) -> None:
    """Both sizes are log-uniform, and the two corners come first."""
    model, random = saved_and_loaded(path, threads), np.random.default_rng(0)
    shapes = np.exp(random.uniform(0, np.log([33, 513]), (count - 2, 2))).astype(int).tolist()
    for batch, length in [(1, 1), (32, 512), *shapes]:
        (hidden,) = model.run(tokens(random, (batch, length)))
        if hidden.shape[:2] != (batch, length) or not np.isfinite(hidden).all():
            raise SystemExit(f"a bad result at {batch}x{length}")
    print(f"\nOne loaded {path.stem} served {count} shapes.")


def compare_batches(path: Path, threads: int, rounds: int) -> None:
    model, random = saved_and_loaded(path, threads), np.random.default_rng(0)
    (spec,) = model.inputs
    images = random.standard_normal((max(BATCHES), *spec.shape[1:]), np.float32)

    # Each takes the same samples, because a short run finds a quiet moment more often than a long.
    def run_all(batch: int, _: Feed) -> np.ndarray:
        parts = np.split(images[: len(images) // batch * batch], len(images) // batch)
        return np.concatenate([model.run({spec.name: part})[0] for part in parts])

    runners = {str(batch): partial(run_all, batch) for batch in BATCHES}
    times = [min(each) for each in time_interleaved(runners, {}, rounds, runs=1).values()]
    alone, *others = results = [run({}) for run in runners.values()]
    is_same = all(np.array_equal(each, alone[: len(each)]) for each in others)
    cells = (f"{time / len(each):.1f}" for time, each in zip(times, results, strict=True))
    print(f"| {path.stem} | {' | '.join(cells)} | {is_same} |", flush=True)


def time_trivial_call() -> None:
    b = qnnc.Builder()
    model = qnnc.compile(b.build(b.quantize(b.input("x", ("n", 4), "float32"), scale=0.5)))
    feed = {"x": np.zeros((1, 4), np.float32)}
    seconds = statistics.median(timeit.repeat(lambda: model.run(feed), number=1000, repeat=21))
    print(f"\nA call to a trivial model takes {1e3 * seconds:.1f} microseconds.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[MINILM, *BATCHED], help="default: all")
    parser.add_argument("--folder", type=Path, default=FOLDER)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--random-shapes", type=int, default=0, metavar="N")
    options = parser.parse_args()
    paths = ensure_models(options.folder, options.models)

    print(f"Best ms on {options.threads} thread(s)")
    for path in (each for each in paths if each.stem == MINILM):
        compare_sequences(path, options.threads, options.rounds)
        if options.random_shapes:
            serve_random_shapes(path, options.threads, options.random_shapes)
    if batched := [each for each in paths if each.stem != MINILM]:
        print_header(*(f"Each sample of {batch}" for batch in BATCHES), "Same bits as alone")
        for path in batched:
            compare_batches(path, options.threads, options.rounds)
    time_trivial_call()


if __name__ == "__main__":
    main()
