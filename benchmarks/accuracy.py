"""Top-1 accuracy on labelled samples that the user supplies."""

import os
from pathlib import Path

import numpy as np
from engines import ENGINES, EXACT


def measure_accuracy(model: Path, samples: Path) -> list[str]:
    """For qnnc and the exact peer. `samples` has the inputs stacked on axis 0, and `labels`."""
    arrays = dict(np.load(samples))
    labels = arrays.pop("labels")
    feeds = [{name: arrays[name][[index]] for name in arrays} for index in range(len(labels))]
    scores: list[str] = []
    for engine in ("qnnc", EXACT):
        run = ENGINES[engine](model, os.cpu_count() or 1, feeds[0])
        scores.append(f"{np.mean([run(feed).argmax() for feed in feeds] == labels):.1%}")
    return scores
