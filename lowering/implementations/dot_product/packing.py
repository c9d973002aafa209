"""Arranging a dot product's operands as its instruction reads them.

The reduction's depth loop splits into steps of the instruction's depth. The lhs is converted to
the instruction's type and stored with the depth last. The rhs is cut into panels as wide as the
tile, each of which the inner loop reads from end to end:

    rhs[batch..., column / width, other reductions..., depth / step, column % width, depth % step]

Zeros fill the last panel and the last step. Constant weights are packed here, once.
"""

from dataclasses import replace

import numpy as np
from xdsl.ir import Block, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects.tensors import DType, constant_value, dtype_of
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.implementations.contraction import Contraction
from qnnc.lowering.implementations.dot_product.operands import Panels, packed_lhs
from qnnc.lowering.implementations.dot_product.tiles import stored_rhs
from qnnc.lowering.implementations.dot_product.window_rows import merge_window_rows
from qnnc.lowering.implementations.record import Packing
from qnnc.lowering.ir.affine import dims, substitute
from qnnc.lowering.ir.expressions import Expr, multiply_add, to_body
from qnnc.lowering.ir.generics import Access
from qnnc.lowering.ir.nest import Nest


def pack_product(nest: Nest, packing: Packing) -> SSAValue:
    contraction, step = Contraction.of(nest), Choice.of(nest).instruction_on(packing.target).depth
    return pack_panels(
        merge_window_rows(contraction, step, packing.builder) or contraction, packing
    )


def pack_panels(contraction: Contraction, packing: Packing) -> SSAValue:
    nest, choice = contraction.nest, Choice.of(contraction.nest)
    if choice.tile is None or contraction.depth is None:
        raise PassFailedException(f"{choice.implementation} needs a tile, and a depth to sum along")
    # On this form, which may differ from the one that the choice was made for.
    if not contraction.runs_fit:
        raise PassFailedException("a run along this product's depth could overflow 32 bits")
    instruction = choice.instruction_on(packing.target)
    step, lhs_dtype = instruction.depth, np.dtype(instruction.lhs)
    if not np.can_cast(contraction.lhs_dtype, lhs_dtype):
        raise PassFailedException(f"{instruction.name} cannot take {contraction.lhs_dtype} inputs")
    (lhs, rhs), (depth, depth_axis) = nest.inputs, contraction.depth

    # The depth loop moves to the end and splits in two.
    extents = list(nest.extents)
    depth_extent = extents.pop(depth)
    *others, outer, inner = dims(len(extents) + 2)
    loops = (*others[:depth], outer * step + inner, *others[depth:])

    padded_depth = depth_extent + -depth_extent % (step * (choice.joined or 1))
    extra = {depth_axis: padded_depth - depth_extent}
    lhs = packed_lhs(packing, contraction, lhs_dtype, substitute(lhs.indices, loops), extra)
    weights, array = rhs.value, constant_value(rhs.value)
    rhs_dtype = stored_rhs(contraction, instruction)
    if array is not None and rhs_dtype != contraction.rhs_dtype:
        weights = array.view(contraction.rhs_dtype).astype(rhs_dtype)

    panels = Panels.of(contraction, choice.tile.columns, depth, step)
    column = loops[contraction.column]
    quotients = list(substitute(rhs.indices, loops))
    quotients[panels.column_axis], quotients[panels.depth_axis] = column // panels.width, outer
    packed_rhs = Access(
        panels.pack(packing.builder, weights, padded_depth),
        (*(quotients[axis] for axis in panels.order), column % panels.width, inner),
    )
    return replace(
        nest,
        inputs=(lhs, packed_rhs),
        reduction=(*extents[len(nest.shape) :], padded_depth // step, step),
        body=_product_body(lhs_dtype, rhs_dtype, dtype_of(nest.element_type)),
        attributes=replace(choice, packed=True).on(nest),
    ).emit(packing.builder)


def _product_body(*dtypes: DType) -> Block:
    lhs, rhs, total = (Expr((), dtype) for dtype in dtypes)
    return to_body([lhs, rhs, total], multiply_add(total, lhs, rhs))
