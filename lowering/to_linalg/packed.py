"""Products with packed weights, and rows of them. Both read the same panels, stored once."""

from math import prod
from typing import NamedTuple

import numpy as np

from qnnc.dialects import qnn
from qnnc.dialects.tensors import Array, constant_value, shape_of
from qnnc.lowering.ir import packed_products as packed
from qnnc.lowering.ir.affine import dims
from qnnc.lowering.ir.expressions import Expr, known
from qnnc.lowering.ir.packed_products import PANEL, PackedProduct, Scales
from qnnc.lowering.to_linalg.emitter import Emitter, lower
from qnnc.lowering.to_linalg.movement import counted_from_front


class _Panels(NamedTuple):
    words: Array
    zero_point: Array
    """One that all share is a scalar."""
    scale: Array
    product: PackedProduct


def _narrowed_floats(weights: Array) -> tuple[Array, Scales]:
    """As bytes again. In 16 bits, a block too must be whole words."""
    real = weights.view(np.float32)
    form = Scales.FLOAT32 if real.shape[-1] % 2 else Scales.exact_for(real)
    return form.narrowed(real).view(np.uint8), form


def _panels(op: qnn.PackedOp, emitter: Emitter, is_quantized: bool = False) -> _Panels:
    weights, scale, zero_point = map(constant_value, op.operands[-3:])
    assert weights is not None and scale is not None and zero_point is not None
    bits, levels, floats = op.bits.value.data, None, None
    if op.has_floats:
        weights, floats = _narrowed_floats(weights)
        bits = floats.bits
    if op.has_levels:
        levels, zero_point = emitter.tensor(known(zero_point)), np.zeros((), np.uint8)
    zero_point = packed.narrowed_zero_points(zero_point)
    is_uniform, form = bool((zero_point == zero_point.flat[0]).all()), Scales.exact_for(scale)
    words = packed.as_words(weights, bits)
    return _Panels(
        words,
        np.asarray(zero_point.flat[0]) if is_uniform else packed.in_panels(zero_point),
        packed.in_panels(form.narrowed(np.broadcast_to(scale, weights.shape[:2]))),
        PackedProduct(
            bits, words.shape[2], is_quantized, form, is_uniform, levels, zero_point.dtype, floats
        ),
    )


@lower.register
def packed_dense(op: qnn.PackedDenseOp, emitter: Emitter) -> Expr:
    words, zero_point, scale, product = _panels(op, emitter, bool(op.input_scale))
    (panels, blocks, count, _), (*outer, units) = words.shape, shape_of(op.result)
    rows, reduction, tables = prod(outer), (blocks, count, 32 // product.bits), product.tables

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
    words, zero_point, scale, product = _panels(op, emitter)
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

    shifts, scales = known(packed.shifts(product.bits)), product.scales.widened(of_unit(scale))
    real = product.real_weight(of_unit(words), shifts, of_unit(zero_point), scales)
    return emitter.reshape(emitter.store(real), shape_of(op.result))
