"""Products with packed weights, and rows of them. Both read the same panels, stored once."""

from math import prod

import numpy as np

from qnnc.dialects import qnn
from qnnc.dialects.tensors import Array, constant_value, shape_of
from qnnc.lowering.ir import packed_products as packed
from qnnc.lowering.ir.affine import dims
from qnnc.lowering.ir.expressions import Expr, known
from qnnc.lowering.ir.packed_products import PANEL, PackedProduct
from qnnc.lowering.to_linalg.emitter import Emitter, lower
from qnnc.lowering.to_linalg.movement import counted_from_front


def _panels(op: qnn.PackedOp) -> tuple[Array, Array, Array]:
    """The words, the zero points and the scales. A zero point that all share is a scalar."""
    weights, scale, zero_point = map(constant_value, op.operands[-3:])
    assert weights is not None and scale is not None and zero_point is not None
    first, blocks = zero_point.flat[0], weights.shape[:2]
    return (
        packed.as_words(weights, op.bits.value.data),
        np.asarray(first) if (zero_point == first).all() else packed.in_panels(zero_point),
        packed.in_panels(
            np.broadcast_to(packed.narrowed(scale.ravel()).reshape(scale.shape), blocks)
        ),
    )


@lower.register
def packed_dense(op: qnn.PackedDenseOp, emitter: Emitter) -> Expr:
    (words, zero_point, scale), bits = _panels(op), op.bits.value.data
    (panels, blocks, count, _), (*outer, units) = words.shape, shape_of(op.result)
    product = PackedProduct(bits, count, bool(op.input_scale), scale.dtype, not zero_point.shape)
    rows, reduction, tables = prod(outer), (blocks, count, 32 // bits), product.tables

    input = emitter[op.input]
    inputs = [emitter.reshape(input, (rows, *reduction))]
    inputs += map(known, (words, tables[packed.SHIFTS], zero_point, scale))
    if op.input_scale:
        input_scale = emitter.store(emitter[op.input_scale], (*outer, blocks))
        sums = emitter.sum(emitter.reshape(input, (rows, blocks, op.block_size)), [2], np.int32)
        inputs += emitter.reshape(input_scale, (rows, blocks)), sums, known(tables[packed.ENDS])
    operands = zip(inputs, product.indices, strict=True)
    state = emitter.reduce(
        (rows, panels, PANEL), reduction, product.initial, product.step, *operands
    )

    result = emitter.reshape(emitter.store(packed.total_of(state)), (*outer, panels * PANEL))
    if units == panels * PANEL:
        return result
    return emitter.rearrange(result, dims(len(result.shape)), (*outer, units))


@lower.register
def packed_gather(op: qnn.PackedGatherOp, emitter: Emitter) -> Expr:
    (words, zero_point, scale), bits = _panels(op), op.bits.value.data
    indices = emitter[op.indices]
    indices = emitter.reshape(indices, (prod(indices.shape), 1, 1, 1))
    unit = emitter.store(counted_from_front(emitter, indices, op.matrix[0]))

    def of_unit(panels: Array) -> Expr:
        """By index, block and word."""
        if not panels.shape:
            return known(panels)
        places = np.arange(0, panels[0].size, PANEL, dtype=np.int32).reshape(panels.shape[1], -1, 1)
        start = unit // PANEL * panels[0].size + (unit & PANEL - 1)
        return emitter.store(emitter.take(known(panels), start + known(places)))

    parameters = known(packed.shifts(bits)), of_unit(zero_point), of_unit(scale)
    real = packed.real_weight(bits, of_unit(words), *parameters)
    return emitter.reshape(emitter.store(real), shape_of(op.result))
