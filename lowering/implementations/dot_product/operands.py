"""The packed forms of a dot product's operands: the lhs with its depth last, the rhs in panels."""

from dataclasses import dataclass
from operator import add, sub

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects import tensor
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import always_holds
from qnnc.dialects.tensors import (
    Array,
    DType,
    Shape,
    constant_op,
    constant_value,
    dtype_of,
    shape_of,
    signless,
)
from qnnc.lowering.implementations.contraction import Contraction
from qnnc.lowering.implementations.record import Packing
from qnnc.lowering.ir.affine import Indices, dims, inverse, position
from qnnc.lowering.ir.expressions import Expr, to_body
from qnnc.lowering.ir.generics import Access
from qnnc.lowering.ir.nest import Nest
from qnnc.lowering.ir.padding import Padding


def packed_lhs(
    packing: Packing,
    contraction: Contraction,
    dtype: DType,
    indices: Indices,
    extra: dict[int, int],
) -> Access:
    """The lhs as `dtype`, with its depth last and `extra` cells at the end of some axes."""
    assert contraction.depth is not None
    axis, value = contraction.depth[1], contraction.nest.inputs[0].value
    high = tuple(extra.get(each, 0) for each in range(len(indices)))
    form = value, contraction.lhs_dtype, dtype, axis
    # More cells at the end of the other axes do no harm.
    more, packed = packing.shared.get((*form, high[axis]), (None, None))
    if more is None or not all(map(always_holds, map(sub, more, high))):
        packing.shared[*form, high[axis]] = high, (packed := pack_lhs(packing.builder, *form, high))
    return Access(packed, (*indices[:axis], *indices[axis + 1 :], indices[axis]))


def pack_lhs(
    builder: Builder,
    value: SSAValue,
    dtype: DType,
    wide: DType,
    depth_axis: int,
    extra: Shape,
) -> SSAValue:
    """Convert first and pad after, so that the conversion can fuse with the producer."""
    rank = len(shape_of(value))
    padding = Padding((0,) * rank, (0,) * rank, _zero(builder, dtype))
    if isinstance(value.owner, tensor.PadOp):
        value, padding = value.owner.source, Padding.of(value.owner)
    order = [*(axis for axis in range(rank) if axis != depth_axis), depth_axis]
    filler = _convert(builder, padding.value, [], dtype, wide)
    padding = Padding(padding.low, tuple(map(add, padding.high, extra)), filler).permuted(order)
    return padding.emit(builder, _convert(builder, value, order, dtype, wide))


@dataclass(frozen=True)
class Panels:
    column_axis: int
    width: int
    depth_axis: int
    step: int
    order: list[int]
    """The axes of the rhs as they are stored. The remainders of the two split axes follow."""

    @staticmethod
    def of(contraction: Contraction, width: int, depth: int, step: int) -> "Panels":
        loops = [position(index) or 0 for index in contraction.nest.inputs[1].indices]
        column_axis = contraction.nest.inputs[1].indices.index(dims(1, contraction.column)[0])
        depth_axis, rank = loops.index(depth), len(contraction.nest.shape)
        order = sorted(
            range(len(loops)),
            key=lambda axis: (
                axis == depth_axis,
                loops[axis] >= rank,
                axis == column_axis,
                loops[axis],
            ),
        )
        return Panels(column_axis, width, depth_axis, step, order)

    def pack(self, builder: Builder, value: SSAValue | Array, depth: int) -> SSAValue:
        """`depth` is what zeros fill the depth up to."""
        if isinstance(value, SSAValue) and (array := constant_value(value)) is not None:
            value = array
        shape, order = shape_of(value) if isinstance(value, SSAValue) else value.shape, self.order
        splits = {self.column_axis: self.width, self.depth_axis: self.step}
        extra = tuple(
            depth - size if axis == self.depth_axis else -size % splits.get(axis, 1)
            for axis, size in enumerate(shape)
        )
        quotients = [(shape[axis] + extra[axis]) // splits.get(axis, 1) for axis in order]

        if not isinstance(value, SSAValue):
            padded = np.pad(value, [(0, each) for each in extra]) if any(extra) else value
            column = order.index(self.column_axis)
            split = (*quotients[: column + 1], self.width, *quotients[column + 1 :])
            # NumPy moves a step's weights much faster as one element.
            word = f"V{self.step * value.itemsize}"
            steps = np.ascontiguousarray(padded.transpose(order)).view(word).reshape(split)
            panels = np.moveaxis(steps, column + 1, -1)
            packed = np.frombuffer(panels.tobytes(), value.dtype).reshape(*panels.shape, -1)
            return builder.insert(constant_op(packed)).result

        padding = Padding((0,) * len(shape), extra, _zero(builder, dtype_of(value)))
        *loops, lane, inner = dims(len(shape) + 2)
        indices = [loops[axis] for axis in inverse(order)]
        indices[self.column_axis] = indices[self.column_axis] * self.width + lane
        indices[self.depth_axis] = indices[self.depth_axis] * self.step + inner
        source = Access(padding.emit(builder, value), tuple(indices))
        return Nest.copy(source, (*quotients, self.width, self.step)).emit(builder)


def _zero(builder: Builder, dtype: DType) -> SSAValue:
    return builder.insert(constant_op(np.zeros((), signless(dtype)))).result


def _convert(
    builder: Builder, value: SSAValue, order: list[int], source: DType, to: DType
) -> SSAValue:
    """Widen a tensor, and store its axes in `order`."""
    if (array := constant_value(value)) is not None:
        converted = array.view(source).astype(to).view(signless(to))
        return builder.insert(constant_op(converted.transpose(order))).result
    if source == to and order == sorted(order):
        return value
    loops, element = dims(len(order)), Expr((), source)
    return Nest(
        tuple(shape_of(value)[axis] for axis in order),
        (Access(value, tuple(loops[axis] for axis in inverse(order))),),
        to_body([element, Expr((), to)], element.astype(to)),
    ).emit(builder)
