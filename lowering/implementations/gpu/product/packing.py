"""Arranging a product's operands for a GPU.

Both are stored with the depth last, and padded so that each run along it is whole aligned chunks.
A tile of either is then rows of bytes, and one piece of code copies both to shared memory.
"""

from dataclasses import replace

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects import tensor
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.gpu.hardware import SECTOR_BYTES, WIDEST_ACCESS
from qnnc.dialects.tensors import constant_op, constant_value, dtype_of, shape_of
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.implementations.contraction import Contraction
from qnnc.lowering.implementations.gpu.product.tiles import chunk_bytes
from qnnc.lowering.implementations.record import Packing
from qnnc.lowering.ir.affine import dims, inverse, position, substitute
from qnnc.lowering.ir.expressions import Expr, to_body
from qnnc.lowering.ir.generics import Access
from qnnc.lowering.ir.nest import Nest
from qnnc.lowering.ir.padding import Padding


def pack_product(nest: Nest, packing: Packing) -> SSAValue:
    contraction, choice, builder = Contraction.of(nest), Choice.of(nest), packing.builder
    if not contraction.depth or not (chunk := chunk_bytes(contraction)):
        raise PassFailedException("only an 8-bit or a float product can have a tile")
    (lhs, rhs), (depth, lhs_axis) = nest.inputs, contraction.depth
    extra = -nest.reduction[-1] % (chunk // contraction.lhs_dtype.itemsize)
    if extra != 0 and chunk == WIDEST_ACCESS and len(nest.reduction) == 1:
        extra = -nest.reduction[-1] % SECTOR_BYTES  # which takes no more steps

    lhs_order = sorted(range(len(lhs.indices)), key=lambda axis: axis == lhs_axis)
    if (key := (lhs.value, lhs_axis, extra)) not in packing.shared:
        # Zeros in the rhs cancel whatever pads the lhs, so an image's own padding can grow.
        pad = lhs.value.owner if isinstance(lhs.value.owner, tensor.PadOp) else None
        packing.shared[key] = _arrange(builder, lhs.value, lhs_order, extra, pad)

    loops = [position(index) or 0 for index in rhs.indices]
    rhs_order = sorted(
        range(len(loops)), key=lambda axis: (loops[axis] == depth, loops[axis] >= len(nest.shape))
    )
    packed_rhs = _arrange(builder, rhs.value, rhs_order, extra)
    packed = replace(
        nest,
        inputs=(
            Access(packing.shared[key], tuple(lhs.indices[axis] for axis in lhs_order)),
            Access(packed_rhs, tuple(rhs.indices[axis] for axis in rhs_order)),
        ),
        reduction=(*nest.reduction[:-1], nest.reduction[-1] + extra),
        attributes=replace(choice, splits=None, packed=True).on(nest),
    )
    return (_split(packed, choice.splits, builder) if choice.splits else packed).emit(builder)


def _arrange(
    builder: Builder, value: SSAValue, order: list[int], extra: int, pad: tensor.PadOp | None = None
) -> SSAValue:
    """With its axes in `order`, and the last longer by `extra`: zeros, or more of `pad`."""
    none, is_in_order = (0,) * len(order), order == sorted(order)
    if is_in_order and extra == 0:
        return value
    if (array := constant_value(value)) is not None:
        widths = [*zip(none[1:], none[1:], strict=True), (0, extra)]
        return builder.insert(constant_op(np.pad(array.transpose(order), widths))).result

    if pad is None:
        zero = builder.insert(constant_op(np.zeros((), dtype_of(value)))).result
        padding = Padding(none, none, zero)
    else:
        value, padding = pad.source, Padding.of(pad).permuted(order)
    if not is_in_order:
        loops = dims(len(order))
        source = Access(value, tuple(loops[axis] for axis in inverse(order)))
        value = Nest.copy(source, tuple(shape_of(value)[axis] for axis in order)).emit(builder)
    return replace(padding, high=(*padding.high[:-1], padding.high[-1] + extra)).emit(
        builder, value
    )


def _split(nest: Nest, count: int, builder: Builder) -> Nest:
    """Emit the sums over `count` parts of the depth, and return the nest that adds those up.

    Integer sums wrap, so their order is free, and the epilogue fuses with the second nest.
    """
    lhs, rhs = nest.inputs
    weights, depth = constant_value(rhs.value), nest.reduction[-1]
    if weights is None or weights.dtype.kind == "f" or depth % count:
        raise PassFailedException(
            "splits needs constant weights, whose depth it divides, and no floats"
        )
    part, *others, inner = dims(1 + len(nest.shape) + len(nest.reduction))
    parts = np.moveaxis(weights.reshape(*weights.shape[:-1], count, -1), -2, 0)
    partial_sums = replace(
        nest,
        shape=(count, *nest.shape),
        inputs=(
            lhs.substituted((*others, part * (depth // count) + inner)),
            Access(
                builder.insert(constant_op(parts)).result,
                (part, *substitute(rhs.indices, (*others, inner))),
            ),
        ),
        reduction=(*nest.reduction[:-1], depth // count),
    ).emit(builder)

    *loops, part = dims(len(nest.shape) + 1)
    addend, total = (Expr((), np.dtype(np.int32)) for _ in range(2))
    return Nest(
        nest.shape,
        (Access(partial_sums, (part, *loops)),),
        to_body([addend, total], total + addend),
        (count,),
        nest.initial,
        Choice().on(nest),
    )
