"""A 3x3 convolution as the nest that Winograd's kernel computes, and the division after it."""

from dataclasses import replace
from functools import reduce
from operator import mul

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.targets import Target
from qnnc.dialects.tensors import (
    constant_op,
    dtype_of,
)
from qnnc.lowering.affine import dims, substitute
from qnnc.lowering.expressions import Expr, to_body
from qnnc.lowering.linalg.implementations import instruction_of
from qnnc.lowering.linalg.operands import PACKED, PackedInputs, Panels
from qnnc.lowering.linalg.tiles import Tile
from qnnc.lowering.linalg.winograd import (
    AT,
    BT,
    PATCH,
    SIDE,
    Convolution3x3,
    sums_survive,
    transform_filters,
    unscale,
)
from qnnc.lowering.nest import Access, Nest


def pack_winograd(
    match: Convolution3x3, target: Target, images: PackedInputs, builder: Builder
) -> SSAValue:
    """`576 y[p] = sum(At[p % 4, i] * U[i] * Bt[i, a] * image[p / 4 * 4 + a])`, on both axes."""
    contraction, nest = match.contraction, match.contraction.nest
    if not sums_survive(match.filters, contraction.lhs_dtype):
        raise PassFailedException("with these weights, Winograd's sums could overflow 26 bits")
    tile, step = Tile.of(nest), instruction_of(nest, target).depth
    assert tile is not None
    parallel, (outer, inner) = dims(len(nest.shape)), dims(2, len(nest.shape) + 4)
    points, cells = dims(2, len(nest.shape)), dims(2, len(nest.shape) + 2)
    corners = [
        loop // SIDE * SIDE if dim in match.pixel else loop for dim, loop in enumerate(parallel)
    ]
    indices = substitute(nest.inputs[0].indices, (*corners, *cells, outer * step + inner))
    sides = zip(match.image_axes, match.pixel, strict=True)
    extra = {axis: -nest.shape[dim] % SIDE for axis, dim in sides}
    inputs = [images.access(builder, contraction, contraction.lhs_dtype, indices, extra)]

    filters, depth = transform_filters(match.filters), nest.reduction[-1]
    panels = Panels(0, tile.columns, 3, step, [0, 1, 2, 3])
    packed = panels.pack(builder, filters, depth)
    panel, lane = (
        parallel[contraction.column] // tile.columns,
        parallel[contraction.column] % tile.columns,
    )
    inputs.append(Access(packed, (panel, *points, outer, lane, inner)))
    at, bt = (builder.insert(constant_op(each.astype(np.int8))).result for each in (AT, BT))
    for dim, point, cell in zip(match.pixel, points, cells, strict=True):
        inputs += [Access(at, (parallel[dim] % SIDE, point)), Access(bt, (point, cell))]

    dtypes = [contraction.lhs_dtype, *(dtype_of(each.value) for each in inputs[1:])]
    factors, total = [Expr((), dtype) for dtype in dtypes], Expr((), np.dtype(np.int32))
    product = reduce(mul, (factor.astype(total.dtype) for factor in factors))
    scaled = replace(
        nest,
        inputs=tuple(inputs),
        reduction=(*[PATCH] * 4, depth // step, step),
        body=to_body([*factors, total], total + product),
        attributes={**nest.attributes, PACKED: UnitAttr()},
    ).emit(builder)
    body = to_body([total, Expr((), total.dtype)], unscale(total))
    return Nest(nest.shape, (Access(scaled, parallel),), body).emit(builder)
