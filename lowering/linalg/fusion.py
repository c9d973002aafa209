"""Merging chains of elementwise nests, so that what follows a reduction is one epilogue."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qnnc.dialects.program import Program
from qnnc.lowering.nest import (
    Access,
    Nest,
    before,
    build_body,
    erase_unused,
    generics,
    inline,
    producer,
)
from qnnc.lowering.stages import require_stage

# Each step of a fusion copies the body so far, so without a limit a long chain is quadratic.
_MAX_BODY_OPS = 200


@dataclass(frozen=True)
class FuseEpilogues(ModulePass):
    """Inline each elementwise nest into its only reader. Every rounding and clamp is kept."""

    name = "fuse-epilogues"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_stage(program, "linalg", self)
        block = program.main.body.block
        for generic in generics(block):
            nest = Nest.of(generic)
            absorbed: list[Operation] = [generic]
            while not nest.is_reduction and (index := _fusable_input(nest)) is not None:
                absorbed.append(cast(Operation, nest.inputs[index].value.owner))
                nest = _fuse(nest, index)
            if len(absorbed) > 1:
                generic.results[0].replace_all_uses_with(nest.emit(before(generic)))
                for each in absorbed:
                    block.erase_op(each)
        erase_unused(block)


def _private_producer(nest: Nest, access: Access) -> Nest | None:
    """The nest that makes an input, if its elements are read here, once each, and only here."""
    if access.value.has_one_use() and access.visits_each_once(nest.shape):
        return producer(access.value)
    return None


def anchor(epilogue: Nest) -> Access | None:
    """The input that comes from a reduction, whose kernel can then run the epilogue itself."""
    for access in epilogue.inputs:
        if (source := _private_producer(epilogue, access)) and source.is_reduction:
            return access
    return None


def _fusable_input(nest: Nest) -> int | None:
    for index, access in enumerate(nest.inputs):
        source = _private_producer(nest, access)
        if source is None or source.is_reduction:
            continue
        # A kernel has one reduction. The other's result is better stored after its own epilogue.
        if anchor(source) and anchor(nest):
            continue
        if len(source.body.ops) + len(nest.body.ops) <= _MAX_BODY_OPS:
            return index
    return None


def _fuse(nest: Nest, index: int) -> Nest:
    access = nest.inputs[index]
    source = producer(access.value)
    assert source is not None
    inherited = [each.substituted(access.indices) for each in source.inputs]
    end = index + len(inherited)

    def body(builder: Builder, arguments: Sequence[SSAValue]) -> SSAValue:
        element = inline(builder, source.body, arguments[index:end])
        return inline(builder, nest.body, [*arguments[:index], element, *arguments[end:]])

    types = nest.body.arg_types
    return Nest(
        nest.shape,
        (*nest.inputs[:index], *inherited, *nest.inputs[index + 1 :]),
        build_body([*types[:index], *source.body.arg_types[:-1], *types[index + 1 :]], body),
        attributes={**nest.attributes, **source.attributes},
    )
