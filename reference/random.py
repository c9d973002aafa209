"""The meaning of `nn.random`."""

from functools import reduce
from math import prod

import numpy as np

from qnnc.dialects import nn
from qnnc.dialects.tensors import Array, shape_of
from qnnc.reference.interpreter import meaning


def threefry(key: tuple[int, int], counters: Array) -> Array:
    """Threefry-2x32 with 20 rounds. The two words of each counter lie along the first axis."""
    keys = np.array([*key, key[0] ^ key[1] ^ 0x1BD11BDA], np.uint32)
    x, y = counters.astype(np.uint32) + keys[:2, None]
    for step in range(20):
        turn = (13, 15, 26, 6, 17, 29, 16, 24)[step % 8]
        x = x + y
        y = (y << turn | y >> 32 - turn) ^ x
        if step % 4 == 3:
            injection = step // 4 + 1
            x, y = x + keys[injection % 3], y + keys[(injection + 1) % 3] + injection
    return np.stack([x, y])


@meaning.register
def random(op: nn.RandomOp, *steps: Array) -> Array:
    draw = reduce(lambda draw, step: (draw * 0x9E3779B1 + int(step)) % 2**32, steps, 0)
    positions = np.arange(prod(shape := shape_of(op.result)), dtype=np.uint32)
    words, _ = threefry(op.key, np.stack([positions, np.full_like(positions, draw)]))
    return (((words >> 9) + 0.5) / 2**23).reshape(shape)
