"""Blocks of ops, and the ops that steer between them. Branches and loops become `scf`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects import arith, scf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from qnnc.artifact.sizes import SizeNeeded, symbols_of
from qnnc.artifact.steering import STRAY, TOKENS
from qnnc.dialects import nn
from qnnc.dialects.complaints import stray_index
from qnnc.dialects.nn.control import yielded
from qnnc.dialects.program import NODE, describe, inherit_node
from qnnc.dialects.scopes import conditions_of
from qnnc.dialects.tensors import DType, Shape, dtype_of, shape_of, signless, tensor_type
from qnnc.lowering.ir.affine import dims
from qnnc.lowering.ir.expressions import Expr, Read
from qnnc.lowering.ir.reshaping import reshape
from qnnc.lowering.ir.size_values import empty_tensor, position_of, split_sizes, with_own_names
from qnnc.lowering.to_linalg.casts import carrier
from qnnc.lowering.to_linalg.emitter import Emitter, lower
from qnnc.lowering.to_linalg.index_checks import largest_stray
from qnnc.lowering.to_linalg.plan import Plan


def held_type(shape: Shape, dtype: DType) -> Attribute:
    return tensor_type(shape, signless(carrier(dtype)))


def lower_block(
    block: Block, arguments: Sequence[SSAValue], emitter: Emitter, plan: Plan | None, given: int = 0
) -> list[SSAValue]:
    """Returns what it yields. Conditions on the first `given` symbols are known to hold."""
    for old, new in zip(block.args, arguments, strict=True):
        emitter.values[old] = _read(new, old)
    if plan is not None:
        _make_room(block.args, {}, emitter, plan)
    *ops, terminator = block.ops
    places = _places(block)
    for op in ops:
        emitter.attributes = {key: op.attributes[key] for key in {NODE} & op.attributes.keys()}
        try:
            if plan is not None:
                _check(op, emitter, plan, given)
            if isinstance(op, nn.SteeringOp):
                assert plan is not None
                lowered = _steer(op, emitter, plan)
            else:
                if plan is not None:
                    _make_room(op.results, places, emitter, plan)
                lowered = lower(op, emitter)
        except SizeNeeded as error:
            raise error.blame(describe(op)) from None
        exprs = lowered if isinstance(lowered, tuple) else (lowered,)
        for result, expr in zip(op.results, exprs, strict=True):
            emitter.values[result] = emitter.store(expr, emitter.held_shape(result))
    return [emitter.tensor(emitter.values[each]) for each in terminator.operands]


def _places(block: Block) -> Mapping[SSAValue, SSAValue]:
    """For a branch, the result that each value which it yields becomes."""
    if not isinstance(branch := block.parent_op(), nn.IfOp) or block.last_op is None:
        return {}
    return dict(zip(block.last_op.operands, branch.results, strict=True))


def _make_room(
    values: Sequence[SSAValue], places: Mapping[SSAValue, SSAValue], emitter: Emitter, plan: Plan
) -> None:
    """Sets the sizes of their places. Kernels that come later can then write straight to those."""
    for value in values:
        place = places.get(value, value)
        if value in places and isinstance(branch := place.owner, nn.IfOp):
            plan.bind(branch, _bindings(branch, [value], [place]))
        if place in emitter.pitches:
            plan.set_pitch(emitter.pitches[place], shape_of(value)[TOKENS])


def _read(value: SSAValue, like: SSAValue) -> Expr:
    return Read(shape_of(value), carrier(dtype_of(like)), value)


def _check(op: Operation, emitter: Emitter, plan: Plan, given: int) -> None:
    for condition in conditions_of(op):
        is_known = all(position_of(name) < given for name in symbols_of(condition))
        if not is_known or isinstance(op, nn.RequireOp):
            plan.require(op, condition)
    if isinstance(op, nn.CheckIndicesOp):
        dtype = np.result_type(np.int32, dtype_of(op.indices))
        stray = largest_stray(op, dtype, emitter).astype(dtype).astype(np.int64)
        plan.store({plan.slot(STRAY): emitter.tensor(emitter.store(stray).view(()))})
        ends = (with_own_names(end, plan.slots) for end in op.ends)
        plan.check(plan.compare(plan.slot(STRAY), "eq", 0), stray_index(op, *ends))


def _steer(op: nn.SteeringOp, emitter: Emitter, plan: Plan) -> tuple[Expr, ...]:
    match op:
        case nn.DecideSizeOp():
            plan.decide(op, {op.size.data: emitter.tensor(emitter[op.value])})
        case nn.IfOp():
            return _branch(op, emitter, plan)
        case nn.LoopOp():
            return _loop(op, emitter, plan)
    return ()


def _inside(block: Block, emitter: Emitter, plan: Plan) -> tuple[Emitter, Plan]:
    builder = Builder(InsertPoint.at_end(block))
    return replace(emitter, builder=builder, offsets=dict(emitter.offsets)), plan.inside(builder)


def held_types(values: Sequence[SSAValue], emitter: Emitter) -> list[Attribute]:
    return [held_type(emitter.held_shape(each), dtype_of(each)) for each in values]


def _as_types(builder: Builder, values: Sequence[SSAValue], types: Sequence) -> list[SSAValue]:
    """The same tensors, with the symbols that have just taken their sizes."""
    return [
        value if value.type == type else builder.insert(tensor.CastOp(value, type)).dest
        for value, type in zip(values, types, strict=False)
    ]


def _bindings(op: nn.RegionOp, values: Sequence[SSAValue], places: Sequence[SSAValue]) -> dict:
    pairs = zip(values, places, strict=False)
    axes = (axis for pair in pairs for axis in zip(*map(shape_of, pair), strict=True))
    names = ((getattr(stated, "name", None), size) for size, stated in axes)
    return {name: size for name, size in names if name in op.bound_symbols}


def _branch(op: nn.IfOp, emitter: Emitter, plan: Plan) -> tuple[Expr, ...]:
    holds = plan.compare(emitter.tensor(emitter[op.flag]), "ne", 0)
    types = held_types(op.results, emitter)
    branch = emitter.builder.insert(scf.IfOp(holds, types, [Block()], [Block()]))
    inherit_node(branch, op)
    for old, new in zip(op.regions, branch.regions, strict=True):
        inner, steps = _inside(new.block, emitter, plan)
        pairs = [*zip(yielded(old), op.results, strict=True)]
        if any(place in emitter.pitches and value not in emitter.pitches for value, place in pairs):
            steps.refuse_in_place()
        values = lower_block(old.block, (), inner, steps)
        for value, place in pairs:
            _make_room([value], {value: place}, inner, steps)
        inner.builder.insert(scf.YieldOp(*_as_types(inner.builder, values, types)))
    return tuple(map(_read, branch.results, op.results))


def _loop(op: nn.LoopOp, emitter: Emitter, plan: Plan) -> tuple[Expr, ...]:
    """Each stack of rows is carried too. If the data decides their number, it has room for more."""
    builder, index, carried = emitter.builder, op.index, op.body.block.args
    stacks, initial = op.results[len(carried) :], [emitter.tensor(emitter[n]) for n in op.initial]
    height = plan.room(index) if op.steps == index else op.steps
    types = held_types(carried, emitter)
    types += (held_type((height, *shape_of(each)[1:]), dtype_of(each)) for each in stacks)

    plan.decide(op, {op.size.data: 0, **_bindings(op, initial, carried)})
    initial = _as_types(builder, initial, types)
    initial += (empty_tensor(builder, type) for type in types[len(carried) :])
    test, body = Block(arg_types=types), Block(arg_types=types)
    loop = builder.insert(scf.WhileOp(initial, types, [test], [body]))
    inherit_node(loop, op)

    _, steps = _inside(test, emitter, plan)
    tests = [] if op.bound is None else [steps.compare(index, "slt", op.bound)]
    tests += [] if op.conditional is None else [steps.compare(test.args[0], "ne", 0)]
    goes_on = reduce(lambda *both: steps.builder.insert(arith.AndIOp(*both)).result, tests)
    steps.builder.insert(scf.ConditionOp(goes_on, *test.args))

    inner, steps = _inside(body, emitter, plan)
    steps.end_if_stopped()
    values = lower_block(op.body.block, body.args[: len(carried)], inner, steps)
    rows = [reshape(inner.builder, each, (1, *shape_of(each))) for each in values[len(carried) :]]
    steps.decide(op, {op.size.data: index + 1, **_bindings(op, values, carried)})
    values = _as_types(inner.builder, values[: len(carried)], types)
    for row, stack in zip(rows, body.args[len(carried) :], strict=True):
        values.append(_put_row(row, stack, steps.index(index - 1), inner.builder))
        inherit_node(values[-1].owner, op)
    inner.builder.insert(scf.YieldOp(*values))

    def result(value: SSAValue, old: SSAValue) -> Expr:
        whole, shape = _read(value, old), shape_of(old)
        return whole if whole.shape == shape else emitter.rearrange(whole, dims(len(shape)), shape)

    return tuple(map(result, loop.results, op.results))


def _put_row(row: SSAValue, stack: SSAValue, place: SSAValue, builder: Builder) -> SSAValue:
    (sizes, symbolic), rank = split_sizes(builder, shape_of(row)), len(shape_of(row))
    offsets = [DYNAMIC_INDEX, *[0] * (rank - 1)]
    put = tensor.InsertSliceOp.get(row, stack, sizes, offsets, [1] * rank, [place], symbolic)
    return builder.insert(put).result
