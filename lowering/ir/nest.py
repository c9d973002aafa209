"""A `linalg.generic` in the one form that every pass here reads and writes.

Its loops are the result's axes, in order, and then the reductions. It has one result, which starts
as a `tensor.empty`, or for a reduction as a `linalg.fill` of a constant.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

from xdsl.builder import Builder
from xdsl.dialects import tensor
from xdsl.dialects.linalg.ops import GenericOp, IndexOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import is_fixed
from qnnc.dialects.program import Program, describe
from qnnc.dialects.scopes import BRANCHING
from qnnc.dialects.shortcuts import discard, ops_in
from qnnc.dialects.tensors import (
    Shape,
    dtype_of,
    element_type,
    shape_of,
    tensor_type,
)
from qnnc.lowering.ir.affine import Indices, dims, position
from qnnc.lowering.ir.bodies import build_body, unattached, yielded
from qnnc.lowering.ir.generics import (
    Access,
    blank,
    emit_generic,
    filled,
    indices_of,
    initial_value,
    is_buffer,
    iterators,
    written_by,
)
from qnnc.lowering.ir.size_values import extents_of, index_value
from qnnc.lowering.ir.split_sums import SplitSum, first_parts, is_first_part

_PARSED = "qnnc_nest"
_FIRST_USE = attrgetter("first_use")


@dataclass(frozen=True)
class Nest:
    shape: Shape
    inputs: tuple[Access, ...]
    body: Block
    reduction: Shape = ()
    initial: Any = None
    """The constant that a reduction starts from."""
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    is_split: bool = False
    """Whether the reduction is a `SplitSum`, rather than taken in the order of its loops."""

    @staticmethod
    def of(op: GenericOp) -> "Nest":
        """The op keeps its nest, so it is parsed once, even if its operands are replaced."""
        form, operands, nest = vars(op).get(_PARSED, (None, None, None))
        if nest is None or form != _form(op):
            return _remembered(op, _parse(op))
        if operands != [*map(_whole, op.operands)] or nest.attributes != op.attributes:
            indices = (each.indices for each in nest.inputs)
            inputs = tuple(map(Access, map(_whole, op.operands), indices))
            return _remembered(op, replace(nest, inputs=inputs, attributes=dict(op.attributes)))
        return nest

    @staticmethod
    def copy(source: Access, shape: Shape) -> "Nest":
        element = element_type(dtype_of(source.value))
        return Nest(shape, (source,), build_body([element, element], lambda _, args: args[0]))

    @property
    def element_type(self) -> Attribute:
        return self.body.args[-1].type

    @property
    def extents(self) -> Shape:
        return self.shape + self.reduction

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

    def taken(self) -> "Nest":
        """With its body out of its op, which must then go. `emit` need not copy such a body."""
        if self.body.parent is not None:
            self.body.parent.detach_block(self.body)
        return self

    def emit(self, builder: Builder, destination: SSAValue | None = None) -> SSAValue:
        """Insert the nest. It makes a new tensor, or writes to the memref `destination`."""
        output = destination or blank(builder, self.shape, self.element_type)
        inputs = [Access(self._part(builder, each), each.indices) for each in self.inputs]
        body = unattached(self.body)
        if self.is_split:
            split = SplitSum(self.shape, self.reduction[0], inputs, body, self.initial)
            generic = split.emit(builder, output)
        else:
            output = filled(builder, output, self.initial) if self.is_reduction else output
            generic = emit_generic(builder, inputs, output, body, len(self.reduction))
        generic.attributes.update(self.attributes)
        _remembered(generic, self if body is self.body else replace(self, body=body))
        return written_by(generic)

    def _part(self, builder: Builder, access: Access) -> SSAValue:
        """In `linalg`, a loop that indexes an axis by itself must cover all of that axis."""
        whole, rank = shape_of(access.value), len(self.shape)
        read = tuple(
            size if dim is None or dim >= rank else self.shape[dim]
            for dim, size in zip(map(position, access.indices), whole, strict=True)
        )
        if read == whole or is_buffer(access.value):
            return access.value
        sizes = [size if is_fixed(size) else index_value(builder, size) for size in read]
        type, ones = tensor_type(read, dtype_of(access.value)), [1] * len(read)
        part = tensor.ExtractSliceOp(access.value, [0] * len(read), sizes, ones, type)
        return builder.insert(part).result


def _form(op: GenericOp) -> object:
    """Without the results, which lead back to the op: `discard` would leave a cycle."""
    return [*op.properties.values(), op.regions[0].first_block, *(each.type for each in op.results)]


def _remembered(op: GenericOp, nest: Nest) -> Nest:
    vars(op)[_PARSED] = _form(op), [*map(_whole, op.operands)], nest
    return nest


def _parse(op: GenericOp) -> Nest:
    (*inputs, output), maps = op.operands, indices_of(op)
    shape, loops = extents_of(output), len(op.iterator_types)
    reduction = tuple(_extent(op, maps, dim) for dim in range(len(shape), loops))
    if (
        len(op.outputs) != 1
        or maps[-1] != dims(len(shape))
        or op.iterator_types != iterators(len(shape), len(reduction))
    ):
        raise PassFailedException(
            f"{describe(op)} must have one output, whose axes are its first loops, in order"
        )
    accesses, attributes = tuple(map(Access, map(_whole, inputs), maps)), dict(op.attributes)
    if first_parts(op):
        split = SplitSum.of(op, shape, reduction)
        return Nest(shape, accesses, split.step, reduction, split.initial, attributes, True)
    initial = initial_value(op)
    if initial is None and (reduction or op.body.block.args[-1].first_use):
        raise PassFailedException(f"{describe(op)} must start from a linalg.fill of a constant")
    return Nest(shape, accesses, op.body.block, reduction, initial, attributes)


def _extent(op: GenericOp, maps: Sequence[Indices], dim: int) -> int:
    for operand, indices in zip(op.operands, maps, strict=True):
        if dim in (positions := list(map(position, indices))):
            return extents_of(operand)[positions.index(dim)]
    raise PassFailedException(f"no operand of {describe(op)} gives loop {dim} its extent")


def _whole(value: SSAValue) -> SSAValue:
    """Undoes `Nest._part`."""
    op = value.owner
    if type(op) is not tensor.ExtractSliceOp or op.offsets:
        return value
    if any(op.static_offsets.get_values()) or set(op.static_strides.get_values()) != {1}:
        raise PassFailedException(f"{describe(op)} must start at 0 and have strides of 1")
    return op.source


def producer(value: SSAValue) -> Nest | None:
    return Nest.of(value.owner) if type(value.owner) is GenericOp else None


def is_nest(op: Operation) -> bool:
    return type(op) is GenericOp and not is_first_part(op)


def generics(ops: Block | Iterable[Operation]) -> list[GenericOp]:
    """One for each nest: of a split sum, the last."""
    return [op for op in (ops.ops if isinstance(ops, Block) else ops) if is_nest(op)]  # pyright: ignore[reportReturnType]


def before(op: Operation) -> Builder:
    """Ahead of a whole nest."""
    return Builder(InsertPoint.before((*first_parts(op), op)[0]))


def erase_unused(block: Block) -> None:
    """xDSL's own `dce` keeps a dead `linalg.generic`, even on tensors."""
    for op in reversed(ops_in(block)):
        if op.results and not any(map(_FIRST_USE, op.results)) and type(op) not in BRANCHING:
            discard(op)


def erase_all_unused(program: Program) -> None:
    for block in program.blocks:
        erase_unused(block)
