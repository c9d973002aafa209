"""Tokens a second of 4-bit language models, beside ONNX Runtime with its cache bound in place.

Each FOLDER is one that onnxruntime-genai's builder wrote.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import argparse
import itertools
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
from compare import PAUSE_SECONDS, print_header

import qnnc

Feed = Callable[[list[int]], np.ndarray]
"""Appends tokens to a sequence, and returns the next one's logits."""

PROMPTS = [128, 1024]
STEPS = 32


def peer_sequence(session: onnxruntime.InferenceSession, capacity: int, width: int) -> Feed:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    print_header("Threads", "Tokens", "Prompt", "ONNX Runtime", "Decoding", "ONNX Runtime")
    ratios = []
    for folder, threads in itertools.product(options.folders, options.threads):
        decoder, settings = qnnc.Decoder(folder, threads=threads), onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = threads, 3
        session = onnxruntime.InferenceSession(folder / "model.onnx", settings)
        config = json.loads((folder / "genai_config.json").read_text(encoding="utf-8"))
        width = config["model"]["decoder"]["head_size"]
        for length in PROMPTS:
            tokens = np.random.default_rng(0).integers(100, 20_000, length + STEPS).tolist()
            rounds = [
                [
                    rates(feed, tokens)
                    for feed in (decoder.start().feed, peer_sequence(session, len(tokens), width))
                ]
                for _ in range(options.rounds)
            ]
            ours, theirs = best = np.max(rounds, axis=0)
            ratios.append(ours / theirs)
            cells = " | ".join(f"{each:.0f}" for each in best.T.flat)
            print(f"| {folder.name} | {threads} | {length} | {cells} |", flush=True)
    prompt, decoding = np.exp(np.log(ratios).mean(0))
    print(f"\nGeometric means: {prompt:.2f} for the prompt, and {decoding:.2f} for decoding")


if __name__ == "__main__":
    main()
