"""Tokens a second of 4-bit language models, beside ONNX Runtime and llama.cpp."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import argparse
import itertools
import json
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import llama_cpp
import numpy as np
import onnxruntime
from compare import FOLDER, PAUSE_SECONDS, ensure_decoders, print_header

import qnnc

Feed = Callable[[list[int]], np.ndarray]
"""Appends tokens to a sequence, and returns the next one's logits."""
Start = Callable[[int], Feed]
"""Begins a sequence, with room for so many tokens."""

MODELS = ["smollm-135m.q4", "smollm-360m.q4"]
PROMPTS = [128, 1024]
STEPS = 32
READ_BYTES = 2**29


def open_llama_cpp(folder: Path, threads: int, is_flash: bool) -> Start:
    """Which of its two kinds of attention is faster depends on the length."""
    model = llama_cpp.Llama(
        str(folder / "model.gguf"),
        n_ctx=max(PROMPTS) + STEPS,
        n_threads=threads,
        n_threads_batch=threads,
        flash_attn=is_flash,
        verbose=False,
    )

    def feed(tokens: list[int]) -> np.ndarray:
        model.eval(tokens)
        logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
        return np.ctypeslib.as_array(logits, (model.n_vocab(),))

    def start(_: int) -> Feed:
        model.reset()
        return feed

    return start


def open_onnx_runtime(folder: Path, threads: int, width: int) -> Start:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(folder / "model.onnx", settings)
    return partial(bound_in_place, session, width)


def bound_in_place(session: onnxruntime.InferenceSession, width: int, capacity: int) -> Feed:
    binding, fed = session.io_binding(), 0
    caches = [each for each in session.get_inputs() if each.name.startswith("past_key_values.")]
    for each in caches:
        blank = np.zeros((1, each.shape[1], capacity, width), np.float32)
        value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(blank.shape, blank.dtype)
        value.update_inplace(blank)
        binding.bind_ortvalue_input(each.name, value)
        binding.bind_ortvalue_output(each.name.replace("past_key_values", "present"), value)

    def feed(tokens: list[int]) -> np.ndarray:
        nonlocal fed
        fed += len(tokens)
        binding.bind_cpu_input("input_ids", np.array([tokens]))
        binding.bind_cpu_input("attention_mask", np.ones((1, fed), np.int64))
        binding.bind_output("logits")
        session.run_with_iobinding(binding)
        return binding.get_outputs()[-1].numpy()[0, -1]

    return feed


def rates(feed: Feed, tokens: list[int]) -> tuple[float, float]:
    """For the prompt, and then for decoding."""
    time.sleep(PAUSE_SECONDS)
    times = [time.perf_counter()]
    for piece in tokens[:-STEPS], *([each] for each in tokens[-STEPS:]):
        feed(piece)
        times.append(time.perf_counter())
    prompt, *steps = np.diff(times)
    return (len(tokens) - STEPS) / prompt, 1 / statistics.median(steps)


def read_bandwidth(threads: int) -> float:
    """Bytes a second, of a plain read that no cache holds."""
    parts, times = np.array_split(np.ones(READ_BYTES // 4, np.int32), threads), []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(10):
            started = time.perf_counter()
            list(pool.map(np.max, parts))
            times.append(time.perf_counter() - started)
    return sum(part.nbytes for part in parts) / min(times)


def race(folder: Path, threads: int, rounds: int) -> Iterator[np.ndarray]:
    """Prints a row for each prompt, and yields its two speed-ups over the faster peer."""
    config = json.loads((folder / "genai_config.json").read_text(encoding="utf-8"))
    shape, decoder = config["model"]["decoder"], qnnc.Decoder(folder, threads=threads)
    cached = 2 * 4 * shape["num_hidden_layers"] * shape["num_key_value_heads"] * shape["head_size"]
    starts = [
        lambda _: decoder.start().feed,
        open_onnx_runtime(folder, threads, shape["head_size"]),
        *(open_llama_cpp(folder, threads, is_flash) for is_flash in (False, True)),
    ]
    for length in PROMPTS:
        tokens = np.random.default_rng(0).integers(100, 20_000, length + STEPS).tolist()
        turns = [[rates(start(len(tokens)), tokens) for start in starts] for _ in range(rounds)]
        ours, runtime, *llamas = np.max(turns, axis=0)
        llama = np.max(llamas, axis=0)
        moved = len(decoder.model.artifact.weights) + cached * (length + STEPS // 2)
        cells = [f"{each:.0f}" for each in np.ravel([ours, runtime, llama], "F")]
        bandwidth = read_bandwidth(threads)
        share = f"{moved * ours[1] / bandwidth:.0%} of {bandwidth / 1e9:.0f} GB/s"
        print(
            f"| {' | '.join(map(str, [folder.name, threads, length, *cells, share]))} |", flush=True
        )
        yield ours / np.maximum(runtime, llama)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--folder", type=Path, default=FOLDER)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    ensure_decoders(options.folder, options.models)
    peers = "ONNX Runtime", "llama.cpp"
    print_header("Threads", "Tokens", "Prompt", *peers, "Decoding", *peers, "Of the memory's rate")
    ratios = [
        ratio
        for name, threads in itertools.product(options.models, options.threads)
        for ratio in race(options.folder / name, threads, options.rounds)
    ]
    prompt, decoding = np.exp(np.log(ratios).mean(0))
    print(f"\nGeometric means: {prompt:.2f} for the prompt, and {decoding:.2f} for decoding")


if __name__ == "__main__":
    main()
