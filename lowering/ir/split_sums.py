"""A float sum or product along a row, in the one order that every target keeps.

Three generics, one after the other, state that order:

    partial[lane] = the sum of row[16 * run + lane], over the whole runs of 16
    folded        = the upper half of `partial` added to the lower, until one is left
    result        = folded, plus each element after the last whole run, in turn

To the passes they are a single nest. Its last input is never read, and gives the row its length.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.builder import Builder
from xdsl.dialects import arith
from xdsl.dialects.linalg.ops import GenericOp, IndexOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import AffineExpr
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects.program import describe
from qnnc.dialects.tensors import Shape, shape_of
from qnnc.lowering.ir.affine import dims
from qnnc.lowering.ir.bodies import (
    build_body,
    inline,
    is_same_body,
    joined_element,
    unattached,
    yielded,
)
from qnnc.lowering.ir.generics import (
    Access,
    blank,
    emit_generic,
    filled,
    indices_of,
    initial_value,
    is_buffer,
    written_by,
)
from qnnc.lowering.ir.making import make
from qnnc.lowering.ir.size_values import extents_of, index_value, size_of

LANES = 16


def first_parts(op: Operation | None) -> tuple[GenericOp, ...]:
    """If the op ends a split sum, the two generics before it."""
    if type(op) is not GenericOp or type(fold := op.prev_op) is not GenericOp:
        return ()
    is_continued = op.operands[-1] is written_by(fold)
    return (partials, fold) if is_continued and type(partials := fold.prev_op) is GenericOp else ()


def is_first_part(op: Operation) -> bool:
    if type(following := op.next_op) is not GenericOp:
        return False
    return op in first_parts(following) or op in first_parts(following.next_op)


@dataclass(frozen=True)
class SplitSum:
    shape: Shape
    length: int
    inputs: Sequence[Access]
    step: Block
    initial: Attribute

    @staticmethod
    def of(op: GenericOp, shape: Shape, reduction: Shape) -> "SplitSum":
        partials, fold = first_parts(op)
        inputs = tuple(map(Access, op.inputs, indices_of(op)))
        if (initial := initial_value(partials)) is not None and len(reduction) == 1:
            split = SplitSum(shape, reduction[0], inputs, partials.body.block, initial)
            if split._is_stated_by(partials, fold, op):
                return split
        raise PassFailedException(
            f"{describe(op)} must start from a linalg.fill of a constant, "
            f"or end a sum in {LANES} lanes as convert-qnn-to-linalg writes it"
        )

    def emit(self, builder: Builder, output: SSAValue) -> GenericOp:
        element, as_buffer = self.step.args[-1].type, is_buffer(output)
        runs = blank(builder, (self.length // LANES,), self.step.args[-2].type, as_buffer)
        rest = self._rest(index_value(builder, self._in_runs))
        partials = blank(builder, (*self.shape, LANES), element, as_buffer)
        partials = filled(builder, partials, self.initial)
        first = emit_generic(builder, self._by_lane(runs), partials, unattached(self.step), 1)
        second = emit_generic(builder, self._lanes(written_by(first)), output, self._fold(), 0)
        return emit_generic(builder, self.inputs, written_by(second), rest, 1)

    def _is_stated_by(self, partials: GenericOp, fold: GenericOp, rest: GenericOp) -> bool:
        def reads(op: GenericOp) -> list[Access]:
            return [*map(Access, op.inputs, indices_of(op))]

        runs, choice = partials.inputs[-1], yielded(rest.body.block).owner
        test = choice.cond.owner if isinstance(choice, arith.SelectOp) else None
        return (
            isinstance(test, arith.CmpiOp)
            and isinstance(yielded(self.step).owner, arith.AddfOp | arith.MulfOp)
            and joined_element(self.step) is not None
            and not self.step.args[-2].first_use
            and (size_of(test.rhs), extents_of(runs)) == (self._in_runs, (self.length // LANES,))
            and shape_of(written_by(partials))[-1] == LANES
            and reads(partials) == self._by_lane(runs)
            and reads(fold) == self._lanes(written_by(partials))
            and is_same_body(fold.body.block, self._fold())
            and is_same_body(rest.body.block, self._rest(test.rhs))
        )

    @property
    def _in_runs(self) -> int:
        return self.length // LANES * LANES

    def _by_lane(self, runs: SSAValue) -> list[Access]:
        *rows, lane, run = dims(len(self.shape) + 2)
        read = [each.substituted((*rows, run * LANES + lane)) for each in self.inputs[:-1]]
        return [*read, Access(runs, (run,))]

    def _lanes(self, partials: SSAValue) -> list[Access]:
        rows = dims(len(self.shape))
        return [Access(partials, (*rows, AffineExpr.constant(lane))) for lane in range(LANES)]

    def _fold(self) -> Block:
        combine: Any = type(yielded(self.step).owner)

        def fold(builder: Builder, arguments: Sequence[SSAValue]) -> SSAValue:
            totals = arguments[:LANES]
            while half := len(totals) // 2:
                pairs = zip(totals[:half], totals[half:], strict=True)
                totals = [builder.insert(make(combine, *pair)).result for pair in pairs]
            return totals[0]

        return build_body([self.step.args[-1].type] * (LANES + 1), fold)

    def _rest(self, in_runs: SSAValue) -> Block:
        def step(builder: Builder, arguments: Sequence[SSAValue]) -> SSAValue:
            total = inline(builder, self.step, arguments)
            place = builder.insert(make(IndexOp, len(self.shape))).result
            is_left = builder.insert(make(arith.CmpiOp, place, in_runs, "uge")).result
            return builder.insert(make(arith.SelectOp, is_left, total, arguments[-1])).result

        return build_body(self.step.arg_types, step)
