"""A tensor that is put together from pieces: a chain of `tensor.insert_slice` that fills it."""

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.builder import Builder
from xdsl.dialects import tensor
from xdsl.ir import Operation, SSAValue

from qnnc.dialects.tensors import Shape, dtype_of, shape_of, tensor_type
from qnnc.lowering.ir.size_values import empty_tensor, join_sizes, split_sizes


class Piece(NamedTuple):
    value: SSAValue
    start: Shape
    steps: Shape


@dataclass(frozen=True)
class Assembly:
    shape: Shape
    pieces: tuple[Piece, ...]

    @staticmethod
    def of(last: tensor.InsertSliceOp) -> "Assembly":
        pieces = (
            Piece(
                op.source,
                join_sizes(op.static_offsets.get_values(), op.offsets),
                op.static_strides.get_values(),
            )
            for op in chain(last)
        )
        return Assembly(shape_of(last.result), tuple(pieces))

    def emit(self, builder: Builder) -> SSAValue:
        type = tensor_type(self.shape, dtype_of(self.pieces[0].value))
        whole = empty_tensor(builder, type)
        for value, start, steps in self.pieces:
            offsets, symbolic_offsets = split_sizes(builder, start)
            sizes, symbolic_sizes = split_sizes(builder, shape_of(value))
            insert = tensor.InsertSliceOp.get(
                value, whole, sizes, offsets, steps, symbolic_offsets, symbolic_sizes
            )
            whole = builder.insert(insert).result
        return whole


def chain(last: tensor.InsertSliceOp) -> list[tensor.InsertSliceOp]:
    ops = [last]
    while isinstance(earlier := ops[-1].dest.owner, tensor.InsertSliceOp):
        ops.append(earlier)
    return ops[::-1]


def ends_chain(op: Operation) -> bool:
    return isinstance(op, tensor.InsertSliceOp) and not any(
        isinstance(use.operation, tensor.InsertSliceOp) and use.operation.dest is op.result
        for use in op.result.uses
    )
