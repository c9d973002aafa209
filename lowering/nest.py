"""A `linalg.generic` in the one form that every pass here reads and writes.

Its loops are the result's axes, in order, and then the reductions. It has one result, which starts
as a `tensor.empty`, or for a reduction as a `linalg.fill` of a constant.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

from xdsl.builder import Builder
from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import AffineMapAttr, TensorType
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.dialects.linalg.ops import FillOp, GenericOp, IndexOp, YieldOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineMap
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects.program import describe
from qnnc.dialects.sizes import is_fixed
from qnnc.dialects.tensors import Shape, dtype_of, element_type, shape_of, tensor_type
from qnnc.lowering.affine import ZERO, Indices, dims, position, substitute
from qnnc.lowering.symbolic import empty_tensor, extents_of, index_value

Body = Callable[[Builder, Sequence[SSAValue]], SSAValue]
"""Emits the scalar ops for one element, given the inputs' elements and the result so far."""


@dataclass(frozen=True)
class Access:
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
        positions = {position(index) for index in moving} - {None}
        return len(positions) == len(moving) and prod(shape_of(self.value)) == prod(shape)


@dataclass(frozen=True)
class Nest:
    shape: Shape
    inputs: tuple[Access, ...]
    body: Block
    reduction: Shape = ()
    initial: Any = None
    """The constant that a reduction starts from."""
    attributes: Mapping[str, Attribute] = field(default_factory=dict)

    @staticmethod
    def of(op: GenericOp) -> "Nest":
        maps = [each.data.results for each in op.indexing_maps]
        shape = extents_of(op.outputs[-1])
        reduction = tuple(
            _extent(op, maps, dim) for dim in range(len(shape), len(op.iterator_types))
        )
        if (
            len(op.outputs) != 1
            or maps[-1] != dims(len(shape))
            or op.iterator_types.data != _iterators(shape, reduction)
        ):
            raise PassFailedException(
                f"{describe(op)} must have one output, whose axes are its first loops, in order"
            )
        initial = _initial_value(op)
        if initial is None and (reduction or op.body.block.args[-1].first_use):
            raise PassFailedException(f"{describe(op)} must start from a linalg.fill of a constant")
        inputs = tuple(map(Access, map(_whole, op.inputs), maps))
        return Nest(shape, inputs, op.body.block, reduction, initial, dict(op.attributes))

    @staticmethod
    def copy(source: Access, shape: Shape) -> "Nest":
        element = element_type(dtype_of(source.value))
        return Nest(shape, (source,), build_body([element, element], lambda _, args: args[0]))

    @property
    def element_type(self) -> Attribute:
        return self.body.args[-1].type

    @property
    def is_reduction(self) -> bool:
        return self.initial is not None

    @property
    def is_iota(self) -> bool:
        """Whether it reads its one loop's index. No other nest does, so loops are free to move."""
        return isinstance(self.body.first_op, IndexOp)

    @property
    def is_copy(self) -> bool:
        return len(self.inputs) == 1 and yielded(self.body) is self.body.args[0]

    def emit(self, builder: Builder, destination: SSAValue | None = None) -> SSAValue:
        """Insert the nest. It makes a new tensor, or writes to the memref `destination`."""
        output, result_types = destination, []
        if output is None:
            result_types = [tensor_type(self.shape, dtype_of(self.element_type))]
            output = empty_tensor(builder, result_types[0])
        if self.is_reduction:
            initial = builder.insert(arith.ConstantOp(self.initial)).result
            fill = builder.insert(FillOp([initial], [output], result_types))
            output = fill.results[0] if result_types else output

        loops = len(self.shape) + len(self.reduction)
        indices = [*(access.indices for access in self.inputs), dims(len(self.shape))]
        generic = GenericOp(
            [self._part(builder, access) for access in self.inputs],
            [output],
            Region(build_body(self.body.arg_types, lambda b, args: inline(b, self.body, args))),
            [AffineMapAttr(AffineMap(loops, 0, each)) for each in indices],
            _iterators(self.shape, self.reduction),
            result_types,
        )
        generic.attributes.update(self.attributes)
        builder.insert(generic)
        return generic.results[0] if result_types else output

    def _part(self, builder: Builder, access: Access) -> SSAValue:
        """In `linalg`, a loop that indexes an axis by itself must cover all of that axis."""
        loops = dict(zip(dims(len(self.shape)), self.shape, strict=True))
        read = tuple(map(loops.get, access.indices, shape_of(access.value)))
        if not isinstance(access.value.type, TensorType) or read == shape_of(access.value):
            return access.value
        sizes = [size if is_fixed(size) else index_value(builder, size) for size in read]
        type, rank = tensor_type(read, dtype_of(access.value)), len(read)
        part = tensor.ExtractSliceOp(access.value, [0] * rank, sizes, [1] * rank, type)
        return builder.insert(part).result


def _extent(op: GenericOp, maps: Sequence[Indices], dim: int) -> int:
    for operand, indices in zip(op.operands, maps, strict=True):
        if dim in (positions := list(map(position, indices))):
            return extents_of(operand)[positions.index(dim)]
    raise PassFailedException(f"no operand of {describe(op)} gives loop {dim} its extent")


def _whole(value: SSAValue) -> SSAValue:
    """Undoes `Nest._part`."""
    op = value.owner
    if not isinstance(op, tensor.ExtractSliceOp):
        return value
    if any(op.static_offsets.get_values()) or set(op.static_strides.get_values()) != {1}:
        raise PassFailedException(f"{describe(op)} must start at 0 and have strides of 1")
    return op.source


def _iterators(shape: Shape, reduction: Shape) -> tuple[IteratorTypeAttr, ...]:
    parallel, reducing = IteratorTypeAttr.parallel(), IteratorTypeAttr.reduction()
    return (parallel,) * len(shape) + (reducing,) * len(reduction)


def _initial_value(op: GenericOp) -> Attribute | None:
    output = op.outputs[0]
    fill = output.owner if op.results else op.prev_op
    if isinstance(fill, FillOp) and output in (*fill.results, *fill.outputs):
        constant = fill.inputs[0].owner
        return constant.value if isinstance(constant, arith.ConstantOp) else None
    return None


def build_body(types: Sequence[Attribute], body: Body) -> Block:
    block = Block(arg_types=types)
    builder = Builder(InsertPoint.at_end(block))
    builder.insert(YieldOp(body(builder, block.args)))
    return block


def yielded(body: Block) -> SSAValue:
    assert body.last_op is not None
    return body.last_op.operands[0]


def inline(builder: Builder, body: Block, arguments: Sequence[SSAValue]) -> SSAValue:
    """Copy a body's ops. An argument that it never reads may be left off the end."""
    values: dict[SSAValue, SSAValue] = dict(zip(body.args, arguments, strict=False))
    for op in body.ops:
        if op is not body.last_op:
            builder.insert(op.clone_without_regions(values))
    return values[yielded(body)]


def producer(value: SSAValue) -> Nest | None:
    return Nest.of(value.owner) if isinstance(value.owner, GenericOp) else None


def generics(block: Block) -> list[GenericOp]:
    return [op for op in block.ops if isinstance(op, GenericOp)]


def before(op: Operation) -> Builder:
    return Builder(InsertPoint.before(op))


def erase_unused(block: Block) -> None:
    """xDSL's own `dce` keeps a dead `linalg.generic`, even on tensors."""
    for op in reversed(list(block.ops)):
        if op.results and not any(result.first_use for result in op.results):
            block.erase_op(op)
