"""A step of Whisper's merged decoder through plain `run()`, beside ONNX Runtime, and its text.

FOLDER is one that Optimum wrote, with its graphs quantized dynamically beside the float ones.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import argparse
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import soxr
from compare import time_interleaved
from engines import Feed
from tokenizers import Tokenizer
from transformers import WhisperFeatureExtractor

import qnnc

Run = Callable[[Feed], list[np.ndarray]]

SPEECH = Path(__file__).resolve().parent.parent / "examples" / "speech.wav"
PROMPT = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"
END = "<|endoftext|>"
PASTS = [4, 64, 440]
RUNS_PER_TURN = 20


def open_peer(path: Path, threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return partial(onnxruntime.InferenceSession(path, options).run, None)


def heard(folder: Path, wav: Path) -> np.ndarray:
    """The encoder's states. Both engines decode the same ones."""
    features = WhisperFeatureExtractor.from_pretrained(folder)
    sound, rate = soundfile.read(wav, dtype="float32", always_2d=True)
    sound = soxr.resample(sound.mean(1), rate, features.sampling_rate)
    feed = features(sound, sampling_rate=features.sampling_rate, return_tensors="np")
    return qnnc.compile(folder / "encoder_model_quantized.onnx").run(dict(feed))[0]


def first_feed(model: qnnc.Model, states: np.ndarray, tokens: list[int]) -> Feed:
    caches = [spec for spec in model.inputs if spec.name.startswith("past_key_values.")]
    return {
        "input_ids": np.array([tokens]),
        "encoder_hidden_states": states,
        "use_cache_branch": np.array([False]),
        **{n.name: np.empty((1, int(n.shape[1]), 0, int(n.shape[3])), n.dtype) for n in caches},
    }


def next_feed(model: qnnc.Model, feed: Feed, outputs: list[np.ndarray]) -> Feed:
    """After the first step, the graph gives empty tensors for the encoder's keys and values."""
    past = {
        spec.name.replace("present", "past_key_values"): output
        for spec, output in zip(model.outputs, outputs, strict=True)
        if spec.name.startswith("present.") and output.size
    }
    token = outputs[0][:, -1:].argmax(-1)
    return feed | past | {"input_ids": token, "use_cache_branch": np.array([True])}


def transcript(model: qnnc.Model, run: Run, feed: Feed, tokenizer: Tokenizer) -> str:
    tokens: list[int] = []
    while len(tokens) < PASTS[-1] and tokens[-1:] != [tokenizer.token_to_id(END)]:
        feed = next_feed(model, feed, run(feed))
        tokens.append(feed["input_ids"].item())
    return tokenizer.decode(tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--wav", type=Path, default=SPEECH)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()

    path = options.folder / "decoder_model_merged_quantized.onnx"
    model = qnnc.compile(path, threads=options.threads)
    runs = {"qnnc": model.run, "ONNX Runtime": open_peer(path, options.threads)}
    tokenizer = Tokenizer.from_file(str(options.folder / "tokenizer.json"))
    prompt = tokenizer.encode(PROMPT, add_special_tokens=False).ids
    states = heard(options.folder, options.wav)

    first = first_feed(model, states, prompt)
    texts = {name: transcript(model, run, first, tokenizer) for name, run in runs.items()}
    for name, text in texts.items():
        print(f"{name}:{text}")

    print(f"\n| Past | {' | '.join(runs)} | Speed-up |\n|--:|--:|--:|--:|")
    for past in [0, *PASTS]:
        feed = first_feed(model, states, np.resize(prompt, past or len(prompt)).tolist())
        feed = next_feed(model, feed, model.run(feed)) if past else feed
        times = time_interleaved(runs, feed, options.rounds, RUNS_PER_TURN if past else 2)
        ours, theirs = map(statistics.median, times.values())
        print(f"| {past} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.2f} |", flush=True)
    if len({*texts.values()}) > 1:
        sys.exit("the transcripts differ")


if __name__ == "__main__":
    main()
