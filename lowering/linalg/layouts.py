"""Choosing the order of each tensor's axes in memory.

A dot-product kernel writes its columns side by side, which for a convolution means NHWC. Every
other nest follows its largest input. A nest that changes its layout is followed by a transposition
back, which the nests that read it absorb into their indexing maps. So a transposition survives
only in front of the model's outputs, or of a reshape that merges axes which lie apart in memory.
The model's own transpositions cancel as well.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from qnnc.artifact.sizes import estimate
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import Shape, constant_op, constant_value, estimated_count, shape_of
from qnnc.lowering.implementations import implementation_of
from qnnc.lowering.implementations.choice import IMPLEMENTATION, Choice
from qnnc.lowering.ir.affine import dims, inverse, position
from qnnc.lowering.ir.assembly import Assembly, Piece, ends_chain
from qnnc.lowering.ir.generics import Access
from qnnc.lowering.ir.nest import Nest, before, erase_all_unused, is_nest, producer
from qnnc.lowering.ir.padding import Padding
from qnnc.lowering.ir.reshaping import (
    View,
    axis_starts,
    nearest_order_for_reshape,
    order_after_reshape,
    reshape,
    storage,
)
from qnnc.lowering.stages import choose_target, require_tensors

_MANY_TIMES = 4
_MANY_CHANNELS = 16
_CHANNELS_LAST = [0, 2, 3, 1]


@dataclass(frozen=True)
class AssignLayouts(ModulePass):
    """Put channels last from the first dot product on, and absorb transpositions."""

    name = "assign-layouts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_tensors(program, self)
        target = choose_target(program, None)
        for each in program.steps:
            if isinstance(each, GenericOp):
                if is_nest(each) and not Choice.of(nest := Nest.of(each)).packed:
                    result, is_chosen = each.results[0], IMPLEMENTATION in each.attributes
                    last = implementation_of(nest, target).innermost(nest) if is_chosen else None
                    result.replace_all_uses_with(_lay_out_nest(nest, before(each), result, last))
            elif isinstance(each, tensor.PadOp):
                _lay_out_padding(each)
            elif isinstance(each, tensor.InsertSliceOp) and ends_chain(each):
                _lay_out_assembly(each)
            elif isinstance(each, View):
                _lay_out_view(each)
        erase_all_unused(program)


def _transposition(nest: Nest) -> list[int] | None:
    """The result's axes in the order of the input's, if the nest does no more than reorder them."""
    if not nest.is_copy or isinstance(nest.inputs[0].value.owner, tensor.ExtractSliceOp):
        return None
    order = [dim for dim in map(position, nest.inputs[0].indices) if dim is not None]
    is_whole = shape_of(nest.inputs[0].value) == tuple(nest.shape[dim] for dim in order)
    return order if is_whole and sorted(order) == list(range(len(nest.shape))) else None


def _absorb_transposition(access: Access) -> Access:
    nest = producer(access.value)
    if nest is None or _transposition(nest) is None:
        return access
    return nest.inputs[0].substituted(access.indices)


def _restore(builder: Builder, value: SSAValue, order: Sequence[int]) -> SSAValue:
    """Undo the layout in which `value` holds the axes `order`."""
    if list(order) == sorted(order):
        return value
    loops = dims(len(order))
    shape = tuple(shape_of(value)[axis] for axis in inverse(order))
    return Nest.copy(Access(value, tuple(loops[axis] for axis in order)), shape).emit(builder)


def _lay_out_padding(pad: tensor.PadOp) -> None:
    source, builder = producer(pad.source), before(pad)
    if source is not None and (order := _transposition(source)) is not None:
        padded = Padding.of(pad).permuted(order).emit(builder, source.inputs[0].value)
        pad.result.replace_all_uses_with(_restore(builder, padded, order))


def _lay_out_view(view: View) -> None:
    source, shape = producer(storage(view.result)), shape_of(view.result)
    if source is None or (old_order := _transposition(source)) is None:
        return
    builder, value = before(view), source.inputs[0].value
    if (order := order_after_reshape(source.shape, old_order, shape)) is None:
        # A copy is due. After a shuffle of channels or pixels, it can leave the channels last.
        nearest = nearest_order_for_reshape(source.shape, old_order, shape)
        order = order_after_reshape(source.shape, nearest, shape)
        if order is None or order != _CHANNELS_LAST or estimate(shape[1]) < _MANY_CHANNELS:
            return
        if not axis_starts(shape) <= axis_starts(source.shape):  # a shuffle only merges axes
            return
        value = _restore(builder, value, [nearest.index(axis) for axis in old_order])
    moved = reshape(builder, value, tuple(shape[axis] for axis in order))
    view.result.replace_all_uses_with(_restore(builder, moved, order))


def _lay_out_assembly(last: tensor.InsertSliceOp) -> None:
    if isinstance(last.dest.owner, Block):  # a loop's stack, which is filled in place
        return
    assembly, builder = Assembly.of(last), before(last)
    largest = producer(max((piece.value for piece in assembly.pieces), key=estimated_count))
    if largest is None or (order := _transposition(largest)) is None:
        return

    def permuted(values: Shape) -> Shape:
        return tuple(values[axis] for axis in order)

    def moved(value: SSAValue) -> SSAValue:
        loops = dims(len(order))
        source = Access(value, tuple(loops[axis] for axis in inverse(order)))
        return _lay_out_nest(Nest.copy(source, permuted(shape_of(value))), builder)

    pieces = [Piece(moved(value), *map(permuted, place)) for value, *place in assembly.pieces]
    whole = Assembly(permuted(assembly.shape), tuple(pieces)).emit(builder)
    last.result.replace_all_uses_with(_restore(builder, whole, order))


def _lay_out_nest(
    nest: Nest, builder: Builder, result: SSAValue | None = None, last: int | None = None
) -> SSAValue:
    """`result` is the nest as it stands, which is kept if nothing changes. `last` is the loop that
    its implementation needs innermost.
    """
    if (inputs := tuple(map(_absorb_transposition, old_inputs := nest.inputs))) != old_inputs:
        nest = replace(nest, inputs=inputs)
    if (order := _transposition(nest)) is not None:
        return _restore(builder, nest.inputs[0].value, order)
    order, rank = sorted(_loop_order(nest), key=lambda dim: dim == last), len(nest.shape)
    if order and Choice.of(nest).tile is None:  # a dot product's weights are packed later
        inputs = tuple(_lay_out_input(builder, nest, access, order[-1]) for access in inputs)
    if result is not None and inputs == old_inputs and order == sorted(order):
        return result
    loops = dims(rank + len(nest.reduction))
    renumbered = (*(loops[dim] for dim in inverse(order)), *loops[rank:])
    nest = replace(
        nest.taken(),
        shape=tuple(nest.shape[dim] for dim in order),
        inputs=tuple(access.substituted(renumbered) for access in inputs),
    )
    return _restore(builder, nest.emit(builder), order)


def _loop_order(nest: Nest) -> list[int]:
    """The parallel loops, in the order that the result's axes should have."""
    order = list(range(len(nest.shape)))
    variables = [access for access in nest.inputs if constant_value(access.value) is None]
    if variables:
        largest = max(variables, key=lambda access: estimated_count(access.value))
        used = (dim for index in largest.indices for dim in sorted(index.used_dims()))
        followed = [dim for dim in dict.fromkeys(used) if dim in order]
        moving = [dim for dim in order if dim in followed or nest.shape[dim] != 1]
        # A loop along which that input is broadcast stays right after the one before it.
        places, place = dict[int, int](), -1
        for dim in moving:
            places[dim] = place = followed.index(dim) if dim in followed else place
        for slot, dim in zip(moving, sorted(moving, key=places.__getitem__), strict=True):
            order[slot] = dim
    return order


def _lay_out_input(builder: Builder, nest: Nest, access: Access, innermost: int) -> Access:
    """Transpose a constant, or what is read many times over, to lie along the innermost loop."""
    array, positions = constant_value(access.value), list(map(position, access.indices))
    if innermost not in positions[:-1]:
        return access
    order = sorted(range(len(positions)), key=lambda axis: positions[axis] == innermost)
    shape = shape_of(access.value)
    rereads = estimate(prod(nest.shape)) / estimated_count(access.value)
    if array is not None:
        moved = builder.insert(constant_op(array.transpose(order))).result
    elif rereads >= _MANY_TIMES and prod(shape[positions.index(innermost) + 1 :]) != 1:
        moved = _restore(builder, access.value, inverse(order))
    else:
        return access
    return Access(moved, tuple(access.indices[axis] for axis in order))
