"""Computing a layer in two ways, between which each run chooses by its sizes.

On tensors both are computed, and an `arith.select` takes one. `bufferize-to-arena` then gives the
two one buffer, and runs only the one that would be taken.
"""

from dataclasses import dataclass, replace
from math import prod

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from qnnc.dialects.program import Program
from qnnc.lowering.implementations.choice import WHEN_SMALL, WhenSmall
from qnnc.lowering.ir.nest import Nest, before, erase_all_unused, generics
from qnnc.lowering.ir.size_values import index_value
from qnnc.lowering.linalg.fusion import FuseEpilogues, epilogue_of
from qnnc.lowering.stages import require_tensors


@dataclass(frozen=True)
class BranchOnSizes(ModulePass):
    """Repeat each layer that is marked `when_small` with its other implementation."""

    name = "branch-on-sizes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_tensors(program, self)
        if marked := [each for each in generics(program.steps) if WHEN_SMALL in each.attributes]:
            FuseEpilogues().apply(ctx, op)  # so that each branch has all of its epilogue
            for generic in marked:
                _branch(generic)
            erase_all_unused(program)


def _branch(generic: GenericOp) -> None:
    small = WhenSmall.of(generic.attributes.pop(WHEN_SMALL))
    nest, sums, last = Nest.of(generic), generic.results[0], epilogue_of(generic) or generic
    builder = before(last)

    def finished(own: SSAValue) -> SSAValue:
        if last is generic:
            return own
        epilogue = Nest.of(last)
        inputs = (
            each._replace(value=own) if each.value is sums else each for each in epilogue.inputs
        )
        return replace(epilogue, inputs=tuple(inputs)).emit(builder)

    # The other comes second, and can then share this one's wider padding.
    usual = finished(nest.emit(builder))
    other = finished(replace(nest, attributes=small.choice.on(nest)).emit(builder))
    count, limit = (index_value(builder, each) for each in (prod(nest.shape), small.below))
    is_small = builder.insert(arith.CmpiOp(count, limit, "ult")).result
    last.results[0].replace_all_uses_with(
        builder.insert(arith.SelectOp(is_small, other, usual)).result
    )
