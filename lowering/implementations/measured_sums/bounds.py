"""When a run of products fits 16 bits, given the inputs.

A row's inputs `x` are taken as deviations `d = x - c` from a centre of the row's own, and `c` times
the column's total is added back in 32 bits. The instruction wants one unsigned operand, so the
weights are stored with an excess of 128, and each run starts from `-128 sum(d)` to make up for it.
Adding in 16 bits may wrap on the way. So a lane ends with `sum(d w)` whenever two things hold:

    no pair saturates   |d0| + |d1| <= 127, since 255 x 127 fits
    the sum fits        sum(d^2) sum(w^2) <= 32767^2, by the inequality of Cauchy and Schwarz

The depth is cut into pieces of eight words, and a lane takes two bytes of each word. Where a piece
fails even alone, some words are split: their low and their high four bits are summed apart. Digits
deviate by at most 15, and eight words of them always fit, as 16 x 15 x 128 does.
"""

import numpy as np

from qnnc.dialects.tensors import Array
from qnnc.lowering.implementations.narrow_sums.saturation import WORD

PIECE = 32
STEPS = PIECE // WORD
EXCESS = 128
LARGEST_PAIR = 127
DIGIT_BITS = 4
LENGTHS = 16
"""A run has fewer pieces than this."""
_LARGEST = 2**15 - 1


def measure_weights(panels: Array) -> list[Array]:
    """The weights with their excess, each column's total, and the limits.

    The weights are packed: by panel, step, column of the panel, and place in the word.
    """
    count, steps, width, _ = panels.shape
    pieces = panels.reshape(count, steps // STEPS, STEPS, width * WORD)
    # By piece and lane. In floats NumPy is quick, and all the sums are below 2^24, so exact.
    totals, squares = (
        np.empty((count, width), np.int32),
        np.empty((steps // STEPS, count, 2 * width), np.float32),
    )
    for number, panel in enumerate(pieces):  # so that the floats stay in the cache
        wide = panel.astype(np.float32)
        totals[number] = np.einsum("psw->w", wide).reshape(-1, WORD).sum(axis=1)
        own = np.einsum("psw,psw->pw", wide, wide)
        squares[:, number] = own[:, ::2] + own[:, 1::2]
    return [panels.view(np.uint8) ^ EXCESS, totals, _limits(squares.reshape(len(squares), -1))]


def _limits(squares: Array) -> Array:
    """For each piece, and each count of pieces before it in a run, the most for `sum(d^2) / 2`.

    A limit fills a word twice over. That of a run of `LENGTHS` is 0, which every measure exceeds.
    """
    limits, runs = np.zeros((len(squares), LENGTHS), np.int32), np.zeros_like(squares)
    for earlier in range(min(LENGTHS - 1, len(squares))):
        runs[earlier:] += squares[: len(squares) - earlier]
        largest = runs.max(axis=1).astype(np.int32)
        # Two measures that have each passed must add up without wrapping.
        limits[:, earlier] = np.minimum(_LARGEST**2 // np.maximum(2 * largest, 1), _LARGEST)
    return limits * (2**16 + 1)
