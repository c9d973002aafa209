"""Compile a small int8 CNN, and read handwritten digits with it. train.py credits the data."""

import statistics
import time
from pathlib import Path

import numpy as np

import qnnc

FOLDER = Path(__file__).resolve().parent
WHITE = 16

model = qnnc.compile(FOLDER / "digits.qdq.onnx", threads=1)
reference = qnnc.compile(FOLDER / "digits.qdq.onnx", target="reference")
held_out = np.load(FOLDER / "held_out.npz")
feeds = [{"image": pixels[None].astype(np.float32) / WHITE} for pixels in held_out["pixels"]]

logits, seconds = [], []
for feed in feeds:
    started = time.perf_counter()
    logits += model.run(feed)
    seconds.append(time.perf_counter() - started)

correct = np.concatenate(logits).argmax(axis=1) == held_out["labels"]
same = sum(
    np.array_equal(ours, reference.run(feed)[0]) for ours, feed in zip(logits, feeds, strict=True)
)
print(f"target       {model.target}")
print(f"instruction  {model.instruction}")
print(f"accuracy     {correct.mean():.1%} on {len(feeds)} held-out digits")
print(f"latency      {1e6 * statistics.median(seconds):.0f} microseconds (median, one thread)")
print(f"exactness    {same} of {len(feeds)} results equal the NumPy reference bit for bit")
raise SystemExit(same != len(feeds))
