"""Single `linalg.generic` ops, on tensors or on buffers."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from xdsl.builder import Builder
from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, MemRefType
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.dialects.linalg.ops import FillOp, GenericOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineMap

from qnnc.dialects.shortcuts import create, segment_sizes
from qnnc.dialects.tensors import Shape, dtype_of, element_count, shape_of, tensor_type
from qnnc.lowering.ir.affine import ZERO, Indices, dims, position, substitute
from qnnc.lowering.ir.bodies import build_body
from qnnc.lowering.ir.making import make
from qnnc.lowering.ir.size_values import empty_tensor, split_sizes


class Access(NamedTuple):
    """Which element of `value` each iteration reads."""

    value: SSAValue
    indices: Indices

    def substituted(self, replacements: Indices) -> "Access":
        return Access(self.value, substitute(self.indices, replacements))

    def loops_as_axes(self, count: int) -> Indices:
        """Each of so many loops as the axis that it indexes, for one that visits each once."""
        axes = dict(zip(map(position, self.indices), dims(len(self.indices)), strict=True))
        return tuple(axes.get(dim, ZERO) for dim in range(count))

    def visits_each_once(self, shape: Shape) -> bool:
        """Whether loops of that shape read every element exactly once, in whatever order."""
        moving = [index for index in self.indices if not isinstance(index, AffineConstantExpr)]
        positions, own = {position(index) for index in moving} - {None}, shape_of(self.value)
        return len(positions) == len(moving) and element_count(own) == element_count(shape)


def emit_generic(
    builder: Builder, inputs: Sequence[Access], output: SSAValue, body: Block, reductions: int
) -> GenericOp:
    """Its loops are the output's axes, and then so many reductions."""
    rank = len(shape_of(output))
    generic = create(
        GenericOp,
        [*(each.value for each in inputs), output],
        [] if is_buffer(output) else [output.type],
        _properties(tuple(each.indices for each in inputs), rank, reductions),
        [body],
    )
    return builder.insert(generic)


@lru_cache(maxsize=1024)
def _properties(indices: tuple[Indices, ...], rank: int, reductions: int) -> dict[str, Attribute]:
    maps = (AffineMap(rank + reductions, 0, each) for each in (*indices, dims(rank)))
    return {
        "indexing_maps": ArrayAttr(map(AffineMapAttr, maps)),
        "iterator_types": iterators(rank, reductions),
        "operandSegmentSizes": segment_sizes(len(indices), 1),
    }


@lru_cache(maxsize=1024)
def iterators(rank: int, reductions: int) -> ArrayAttr[IteratorTypeAttr]:
    parallel, reducing = IteratorTypeAttr.parallel(), IteratorTypeAttr.reduction()
    return ArrayAttr([parallel] * rank + [reducing] * reductions)


def indices_of(op: GenericOp) -> list[Indices]:
    return [each.data.results for each in op.indexing_maps]


def is_buffer(value: SSAValue) -> bool:
    return type(value.type) is MemRefType


def written_by(op: Operation) -> SSAValue:
    """The tensor that a `linalg` op makes, or the buffer that it writes."""
    return op.results[0] if op.results else op.operands[-1]


def blank(builder: Builder, shape: Shape, element: Attribute, as_buffer: bool = False) -> SSAValue:
    if not as_buffer:
        return empty_tensor(builder, tensor_type(shape, dtype_of(element)))
    sizes, symbolic = split_sizes(builder, shape)
    return builder.insert(memref.AllocOp.get(element, None, sizes, symbolic)).memref


def filled(builder: Builder, output: SSAValue, value: Attribute) -> SSAValue:
    scalar = builder.insert(make(arith.ConstantOp, value)).result
    fill = create(
        FillOp,
        [scalar, output],
        [] if is_buffer(output) else [output.type],
        {"operandSegmentSizes": segment_sizes(1, 1)},
        [build_body([scalar.type] * 2, lambda _, arguments: arguments[0])],
    )
    return written_by(builder.insert(fill))


def initial_value(op: GenericOp) -> Attribute | None:
    """The constant that its output was filled with, if it was."""
    output = op.operands[-1]
    fill = output.owner if op.results else op.prev_op
    if isinstance(fill, FillOp) and output is written_by(fill):
        constant = fill.operands[0].owner
        return constant.value if isinstance(constant, arith.ConstantOp) else None
    return None
