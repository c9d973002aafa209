"""Models whose weights are packed in blocks."""

import numpy as np
from support import Graph

MICROSOFT = {"domain": "com.microsoft"}


def pack(values, bits):
    per_byte = 8 // bits
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % per_byte)])
    fields = padded.reshape(*values.shape[:-1], -1, per_byte) << np.arange(0, 8, bits)
    return fields.sum(-1).astype(np.uint8)


def packed_weights(random, units, blocks, block, bits, is_plain):
    """Plain ones have no zero points, and scales that came from bfloat16."""
    stored, offsets = (random.integers(0, 2**bits, (units, blocks, *n)) for n in ([block], []))
    stored[0], offsets[0] = 2**bits - 1, 0  # the largest sums
    scale = random.normal(0, 0.4 / 2**bits, (units, blocks)).astype(np.float32)
    if is_plain:
        return pack(stored, bits), (scale.view(np.uint32) & 0xFFFF0000).view(np.float32), None
    return pack(stored, bits), scale, pack(offsets, bits)


def with_levels(kind=1, rows="n", depth=96, units=40, block=64):
    """A MatMulBnb4. Its usual blocks run on from one row into the next."""
    g, random, count = Graph(), np.random.default_rng(0), units * depth
    operands = random.integers(0, 256, count // 2, np.uint8), random.random(count // block, "f")
    sizes = {"K": depth, "N": units, "block_size": block, "quant_type": kind}
    x = g.input("x", (rows, depth), np.float32)
    return g.model(g.MatMulBnb4(x, *operands, **sizes, **MICROSOFT))


def packed_products(*forms, rows="n", depth=96, units=40):
    """An output for each form: the accuracy level, the bits, the block size, and if it is plain."""
    g, random, outputs = Graph(), np.random.default_rng(0), []
    x = g.input("x", (rows, depth), np.float32)
    for level, bits, block, is_plain in forms:
        operands = packed_weights(random, units, -(-depth // block), block, bits, is_plain)
        sizes = {"K": depth, "N": units, "bits": bits, "block_size": block}
        outputs.append(g.MatMulNBits(x, *operands, accuracy_level=level, **sizes, **MICROSOFT))
    return g.model(*outputs)
