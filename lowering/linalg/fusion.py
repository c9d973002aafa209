"""Merging chains of elementwise nests, so that what follows a reduction is one epilogue."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qnnc.dialects.program import Program
from qnnc.dialects.shortcuts import discard
from qnnc.dialects.tensors import dtype_of, element_type, shape_of
from qnnc.lowering.ir.affine import position
from qnnc.lowering.ir.bodies import build_body, inline, splice
from qnnc.lowering.ir.generics import Access
from qnnc.lowering.ir.nest import (
    Nest,
    before,
    erase_all_unused,
    generics,
    is_nest,
    producer,
)
from qnnc.lowering.ir.split_sums import first_parts
from qnnc.lowering.stages import require_tensors

# Each step of a fusion moves the body so far, so without a limit a long chain is quadratic.
_MAX_BODY_OPS = 200
# Each is a buffer, even a polynomial's coefficient, and a Vulkan device may bind only 32.
_MAX_INPUTS = 24


@dataclass(frozen=True)
class FuseEpilogues(ModulePass):
    """Inline each elementwise nest into its only reader. Every rounding and clamp is kept.

    The reader may be a sum along a row. A nest of a single op goes into each of several readers, if
    they are all elementwise.
    """

    name = "fuse-epilogues"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_tensors(program, self)
        for generic in generics(program.steps):
            nest = original = Nest.of(generic)
            absorbed: list[Operation] = [generic, *reversed(first_parts(generic))]
            while (index := _fusable_input(nest, absorbed)) is not None:
                value = nest.inputs[index].value
                if is_private := _is_read_only_by(value, absorbed):
                    absorbed.append(cast(Operation, value.owner))
                nest = _fuse(nest, index, splice if is_private else inline)
            if nest is not original:
                generic.results[0].replace_all_uses_with(nest.emit(before(generic)))
                for each in absorbed:  # each is read only by those before it
                    discard(each)
        erase_all_unused(program)


def _is_read_only_by(value: SSAValue, parts: Sequence[Operation]) -> bool:
    return all(use.operation in parts for use in value.uses) if parts else value.has_one_use()


def _private_producer(nest: Nest, access: Access, parts: Sequence[Operation]) -> Nest | None:
    """The nest that makes an input, if its elements are read here, once each, and only here.

    `parts` are the ops that have been merged into `nest`, if they are still in the block.
    """
    if not _is_read_only_by(value := access.value, parts):
        return None
    is_beside = all(use.operation.parent is value.owner.parent for use in value.uses)
    return producer(value) if is_beside and _is_read_once(nest, access) else None


def _is_read_once(nest: Nest, access: Access) -> bool:
    is_read_one_way = sum(each.value is access.value for each in nest.inputs) == 1
    return is_read_one_way and access.visits_each_once(nest.extents)


def anchor(epilogue: Nest, parts: Sequence[Operation] = ()) -> Access | None:
    """The input that comes from a reduction, whose kernel can then run the epilogue itself."""
    for access in epilogue.inputs:
        if (source := _private_producer(epilogue, access, parts)) and source.is_reduction:
            return access
    return None


def epilogue_of(reduction: GenericOp) -> GenericOp | None:
    reader = reduction.results[0].get_user_of_unique_use()
    if not isinstance(reader, GenericOp) or not is_nest(reader) or Nest.of(reader).is_reduction:
        return None
    access = anchor(Nest.of(reader))
    return reader if access is not None and access.value is reduction.results[0] else None


def _takes_producers(nest: Nest) -> bool:
    """Of the reductions only sums along a row do, whose every implementation inlines the body."""
    return nest.is_split or not nest.is_reduction


def _reads_in_order(nest: Nest) -> bool:
    """Whether it reads one tensor as it writes its own, and broadcasts the others, all whole."""
    moving = [
        (position(index), size)
        for each in nest.inputs
        for index, size in zip(each.indices, shape_of(each.value), strict=True)
        if index.used_dims()
    ]
    if any(dim is None or nest.shape[dim] != size for dim, size in moving):
        return False
    large = [each.indices for each in nest.inputs if each.visits_each_once(nest.shape)]
    loops = [position(index) for each in large for index in each if index.used_dims()]
    return len(large) == 1 and loops == sorted(loops, key=lambda dim: dim or 0)


def _cheap_producer(value: SSAValue) -> Nest | None:
    """The nest that makes it, if each reader had better do that one op itself than load it."""
    source = producer(value)
    if source is None or source.is_reduction or len(source.body.ops) != 2:
        return None
    if anchor(source) or not _reads_in_order(source):
        return None
    for use in value.uses:
        if not is_nest(use.operation) or use.operation.parent is not value.owner.parent:
            return None
        reader = Nest.of(cast(GenericOp, use.operation))
        if reader.is_reduction or not _is_read_once(reader, reader.inputs[use.index]):
            return None
    return source


def _fusable_input(nest: Nest, parts: Sequence[Operation]) -> int | None:
    for index, access in enumerate(nest.inputs if _takes_producers(nest) else ()):
        source = _private_producer(nest, access, parts) or _cheap_producer(access.value)
        if source is None or source.is_reduction or source.is_iota:
            continue
        if not _is_read_once(nest, access):  # as it may no longer be, after other fusions
            continue
        if nest.is_split and (anchor(source) or not _reads_in_order(source)):
            continue
        # A kernel has one reduction. The other's result is better stored after its own epilogue.
        if anchor(source) and anchor(nest, parts):
            continue
        is_short = len(source.body.ops) + len(nest.body.ops) <= _MAX_BODY_OPS
        if is_short and len({each.value for each in (*source.inputs, *nest.inputs)}) <= _MAX_INPUTS:
            return index
    return None


def _fuse(nest: Nest, index: int, take: Callable[..., SSAValue]) -> Nest:
    """`take` moves or copies an input's producer in. What both nests read is then read once."""
    access = nest.inputs[index]
    source = producer(access.value)
    assert source is not None
    inherited = [each.substituted(access.indices) for each in source.inputs]
    inputs = tuple(dict.fromkeys([*nest.inputs[:index], *inherited, *nest.inputs[index + 1 :]]))

    def body(builder: Builder, arguments: Sequence[SSAValue]) -> SSAValue:
        elements = dict(zip(inputs, arguments, strict=False))
        elements[access] = take(builder, source.body, [elements[each] for each in inherited])
        return splice(
            builder, nest.body, [*(elements[each] for each in nest.inputs), arguments[-1]]
        )

    types = [*(element_type(dtype_of(each.value)) for each in inputs), nest.element_type]
    attributes = {**nest.attributes, **source.attributes}
    return replace(nest, inputs=inputs, body=build_body(types, body), attributes=attributes)
