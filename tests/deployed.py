"""A tiny detector, for the tests of each way to run a model."""

import numpy as np
from support import Graph


def detector():
    """The selected rows, a fixed output, and the rows again with their count on the last axis."""
    g = Graph()
    boxes, scores = g.input("boxes", (1, 6, 4), "float32"), g.input("scores", (1, 1, 6), "float32")
    rows = g.NonMaxSuppression(boxes, scores, [6], np.float32([0.5]), np.float32([0.5]))
    return g.model(rows, g.Neg(scores), g.Transpose(rows))


def detector_inputs():
    """They select no box, half of them, and all."""
    boxes = np.float32([[[0, 2 * index, 1, 2 * index + 1] for index in range(6)]])
    scores = np.float32([[[0.1, 0.9, 0.2, 0.6, 0.7, 0.3]]])
    return [{"boxes": boxes, "scores": scores + offset} for offset in (-1, 0, 1)]
