"""A 3x3 convolution as the nest that Winograd's kernel computes, and the division after it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import mul

import numpy as np
from xdsl.ir import Block, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import bounds
from qnnc.dialects.tensors import DType, constant_op
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.implementations.dot_product.operands import Panels, packed_lhs
from qnnc.lowering.implementations.record import Packing
from qnnc.lowering.implementations.winograd.options import Convolution3x3
from qnnc.lowering.implementations.winograd.transforms import (
    AT,
    BT,
    PATCH,
    SIDE,
    sums_survive,
    transform_filters,
    unscale,
)
from qnnc.lowering.ir.affine import Indices, dims, substitute
from qnnc.lowering.ir.expressions import Expr, to_body
from qnnc.lowering.ir.generics import Access
from qnnc.lowering.ir.nest import Nest


def pack_winograd(nest: Nest, packing: Packing) -> SSAValue:
    """`576 y[p] = sum(At[p % 4, i] * U[i] * Bt[i, a] * image[p / 4 * 4 + a])`, on both axes."""
    match, choice, builder = Convolution3x3.match(nest), Choice.of(nest), packing.builder
    if match is None or (tile := choice.tile) is None:
        raise PassFailedException("winograd needs a tile, and a 3x3 convolution with stride 1")
    contraction, step = match.contraction, choice.instruction_on(packing.target).depth
    if contraction.rhs_dtype != np.int8 or not sums_survive(match.filters, contraction.lhs_dtype):
        raise PassFailedException("with these weights, Winograd's sums could overflow 26 bits")
    parallel, (outer, inner) = dims(len(nest.shape)), dims(2, len(nest.shape) + 4)
    points, cells = dims(2, len(nest.shape)), dims(2, len(nest.shape) + 2)
    corners = [
        loop // SIDE * SIDE if dim in match.pixel else loop for dim, loop in enumerate(parallel)
    ]
    indices = substitute(nest.inputs[0].indices, (*corners, *cells, outer * step + inner))
    sides = zip(match.image_axes, match.pixel, strict=True)
    extra = {axis: min(bounds(-nest.shape[dim] % SIDE)[1], SIDE - 1) for axis, dim in sides}
    inputs = [packed_lhs(packing, contraction, contraction.lhs_dtype, indices, extra)]

    filters, depth = transform_filters(match.filters), nest.reduction[-1]
    packed = Panels(0, tile.columns, 3, step, [0, 1, 2, 3]).pack(builder, filters, depth)
    panel, lane = (
        parallel[contraction.column] // tile.columns,
        parallel[contraction.column] % tile.columns,
    )
    inputs.append(Access(packed, (panel, *points, outer, lane, inner)))
    matrices = [builder.insert(constant_op(each.astype(np.int8))).result for each in (AT, BT)]
    inputs += map(Access, matrices * 2, matrix_indices(len(nest.shape), match.pixel))

    scaled = replace(
        nest,
        inputs=tuple(inputs),
        reduction=(*[PATCH] * 4, depth // step, step),
        body=scaled_body(contraction.lhs_dtype),
        attributes=replace(choice, packed=True).on(nest),
    ).emit(builder)
    total = Expr((), np.dtype(np.int32))
    body = to_body([total, Expr((), total.dtype)], unscale(total))
    return Nest(nest.shape, (Access(scaled, parallel),), body).emit(builder)


def matrix_indices(rank: int, pixel: Sequence[int]) -> list[Indices]:
    """Of `At` and `Bt`, down the image and then across it."""
    axes = zip(pixel, dims(2, rank), dims(2, rank + 2), strict=True)
    pairs = (((dims(rank)[dim] % SIDE, point), (point, cell)) for dim, point, cell in axes)
    return [indices for pair in pairs for indices in pair]


def scaled_body(image: DType) -> Block:
    """Adds the product of a pixel, a transformed weight, and four entries of the matrices."""
    dtypes = image, np.int16, *[np.int8] * 4, np.int32
    *factors, total = (Expr((), np.dtype(dtype)) for dtype in dtypes)
    product = reduce(mul, (factor.astype(total.dtype) for factor in factors))
    return to_body([*factors, total], total + product)
