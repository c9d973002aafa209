"""`nn.random`. Threefry takes only 32-bit additions, shifts and XORs, which every target has."""

import numpy as np

from qnnc.dialects import nn
from qnnc.dialects.tensors import shape_of
from qnnc.lowering.ir.expressions import Expr, literal
from qnnc.lowering.to_linalg.emitter import Emitter, lower

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = 0x1BD11BDA
_SPREAD = 0x9E3779B1
_GROUPS_OF_ROUNDS = 5
_KEPT_BITS = 23  # with the half that is added, all that float32 holds


def _threefry(counter: Expr, draw: Expr, low: int, high: int) -> Expr:
    keys = low, high, low ^ high ^ _PARITY
    first, second = counter + low, draw + high
    for group in range(1, _GROUPS_OF_ROUNDS + 1):
        for bits in _ROTATIONS[(group - 1) % 2]:
            first += second
            second = first ^ ((second << bits) | (second >> 32 - bits))
        first, second = first + keys[group % 3], second + (keys[(group + 1) % 3] + group) % 2**32
    return first


@lower.register
def random(op: nn.RandomOp, emitter: Emitter) -> Expr:
    draw = literal(0, np.uint32)
    for step in op.steps:
        draw = draw * _SPREAD + emitter[step].astype(np.uint32)
    word = _threefry(emitter.iota(shape_of(op.result)).astype(np.uint32), draw, *op.key)
    kept = (word >> 32 - _KEPT_BITS).astype(np.int32)
    return (kept.astype(np.float32) + 0.5) * 2.0**-_KEPT_BITS
