"""From structured loops, conditions and calls straight to `llvm` branches and calls.

xDSL's own lowering goes by way of the `cf` dialect, which takes three times as long.
"""

from collections.abc import Sequence

from xdsl.dialects import func, llvm, scf
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects.shortcuts import create, segment_sizes
from qnnc.lowering.to_llvm.values import Function, convert

_ONLY_CONDITION = {"operandSegmentSizes": segment_sizes(1, 0, 0)}
_SIGNED_LESS = IntegerAttr(llvm.ICmpPredicateFlag.SLT.to_int(), i64)


def _enter(function: Function, block: Block, region: Region, *values: SSAValue) -> list[SSAValue]:
    """Convert a region, from the start of `block` on. Returns what it yields."""
    function.start(block)
    return function.convert_body(region.block, values) if region.blocks else []


def _to(op: Operation, *blocks: Block) -> Operation:
    op.successors = blocks
    return op


def _jump(function: Function, block: Block, values: Sequence[SSAValue]) -> None:
    function.emit(_to(create(llvm.BrOp, values), block))


def branch(function: Function, condition: SSAValue, then: Block, otherwise: Block) -> None:
    function.emit(_to(create(llvm.CondBrOp, [condition], (), _ONLY_CONDITION), then, otherwise))


@convert.register
def for_(op: scf.ForOp, function: Function) -> Sequence[SSAValue]:
    start, stop, step, *initial = function.each(op.operands)
    test = Block(arg_types=[each.type for each in (start, *initial)])
    body, end, (index, *carried) = Block(), Block(), test.args
    _jump(function, test, [start, *initial])
    function.start(test)
    branch(function, function.make(llvm.ICmpOp, index, stop, _SIGNED_LESS), body, end)
    yielded = _enter(function, body, op.body, *test.args)
    _jump(function, test, [function.make(llvm.AddOp, index, step), *yielded])
    function.start(end)
    return carried


@convert.register
def if_(op: scf.IfOp, function: Function) -> Sequence[SSAValue]:
    end = Block(arg_types=map(function.type, op.result_types))
    blocks = [Block() if region.blocks else end for region in op.regions]
    branch(function, function[op.cond], *blocks)
    for block, region in zip(blocks, op.regions, strict=True):
        if block is not end:
            _jump(function, end, _enter(function, block, region))
    function.start(end)
    return end.args


@convert.register
def while_(op: scf.WhileOp, function: Function) -> Sequence[SSAValue]:
    initial, body, end = function.each(op.operands), Block(), Block()
    _jump(function, test := Block(arg_types=[each.type for each in initial]), initial)
    condition, *passed = _enter(function, test, op.before_region, *test.args)
    branch(function, condition, body, end)
    _jump(function, test, _enter(function, body, op.after_region, *passed))
    function.start(end)
    return passed


@convert.register
def call(op: func.CallOp, function: Function) -> None:
    if op.results:
        raise PassFailedException(f"{op.callee} must leave its results in buffers")
    function.emit(llvm.CallOp(op.callee.string_value(), *function.each(op.arguments)))
