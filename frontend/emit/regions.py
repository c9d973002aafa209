"""Emitting branches and loops, whose values may differ in size from one way to another."""

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple, TypeVar

from xdsl.ir import Block, SSAValue

from qnnc.artifact.sizes import Size
from qnnc.dialects import nn
from qnnc.dialects.base import with_extent
from qnnc.dialects.scopes import steps_in
from qnnc.dialects.shortcuts import discard_block
from qnnc.dialects.tensors import BOOL, constant_value, dtype_of, shape_of, tensor_type
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.node import BaseNode

_Node = TypeVar("_Node", bound=BaseNode)


class RanksDiffer(UnsupportedError):
    """Two values that one tensor must stand for."""


def _check_alike(role: str, first: SSAValue, second: SSAValue) -> None:
    if dtype_of(first) != dtype_of(second):
        raise ModelError(f"{role} is both {dtype_of(first)} and {dtype_of(second)}")
    if len(shape_of(first)) != len(shape_of(second)):
        shapes = f"{shape_of(first)} and {shape_of(second)}"
        raise RanksDiffer(f"{role} must keep one rank, but has the shapes {shapes}")


def symbols_defined_in(block: Block) -> set[str]:
    steering = (op for op in steps_in(block) if isinstance(op, nn.SteeringOp))
    return {name for op in steering for name in op.defined}


def branch(
    node: BaseNode, flag: SSAValue, blocks: Sequence[Block], values: Sequence[Sequence[SSAValue]]
) -> list[SSAValue]:
    """Ends each block with its values."""
    types, bound = [], dict[tuple[int, int], Size]()

    def joined(pair: tuple[int, int]) -> int:
        if pair[0] != pair[1] and pair not in bound:
            bound[pair] = node.scope.new_symbol("if")
            node.scope.sources[str(bound[pair])] = flag
            node.scope.join(bound[pair], *pair)
        return bound.get(pair, pair[0])

    for index, (first, second) in enumerate(zip(*values, strict=True)):
        _check_alike(f"output {index}", first, second)
        pairs = zip(shape_of(first), shape_of(second), strict=True)
        types.append(tensor_type([*map(joined, pairs)], dtype_of(first)))
    for block, own in zip(blocks, values, strict=True):
        block.add_op(nn.YieldOp(*own))
    op = node.builder.insert(nn.IfOp(flag, blocks, types, [*map(str, bound.values())]))
    node.label(op)
    return list(op.results)


class Step(NamedTuple):
    carried: Sequence[SSAValue]
    rows: Sequence[SSAValue] = ()
    goes_on: SSAValue | None = None


def loop(
    node: _Node,
    count: int | None,
    initial: Sequence[SSAValue],
    step: Callable[[_Node, Size, Sequence[SSAValue]], Step],
    starts: SSAValue | None = None,
) -> list[SSAValue]:
    """The last carried values, and then the stacked rows.

    Where a step changes a size, that becomes a symbol, and the step is emitted again.
    """
    index, shapes, bound = node.scope.new_symbol("step"), [*map(shape_of, initial)], list[Size]()
    while True:
        body = Block(arg_types=map(tensor_type, shapes, map(dtype_of, initial)))
        inner = node.inside(body, index)
        try:
            carried, rows, goes_on = step(inner, index, body.args)
            carried = [*map(_like, [inner] * len(initial), carried, body.args)]
        except BaseException:
            discard_block(body)
            raise
        changed = [
            (place, axis)
            for place, (value, shape) in enumerate(zip(carried, shapes, strict=True))
            for axis, (new, old) in enumerate(zip(shape_of(value), shape, strict=True))
            if new != old and old not in bound
        ]
        if not changed:
            break
        discard_block(body)
        for place, axis in changed:
            bound.append(node.scope.new_symbol("loop"))
            node.scope.join(bound[-1], shapes[place][axis])
            shapes[place] = with_extent(shapes[place], axis, bound[-1])

    if any(inner.scope.varies(*shape_of(row)) for row in rows):
        raise UnsupportedError("the shape of a scan output must not depend on the step")
    is_conditional = count is None or not (_always(starts) and _always(goes_on))
    if is_conditional:
        body.insert_arg(tensor_type((), BOOL), 0)
        initial = [starts or node.scalar(True, BOOL), *initial]
        carried = [goes_on or inner.scalar(True, BOOL), *carried]
    body.add_op(nn.YieldOp(*carried, *rows))
    op = nn.LoopOp(str(index), count, initial, body, is_conditional, [*map(str, bound)])
    node.label(node.builder.insert(op))
    return list(op.results[is_conditional:])


def _like(node: BaseNode, value: SSAValue, argument: SSAValue) -> SSAValue:
    """Exporters mix scalars with vectors of one element."""
    shape = shape_of(argument)
    if prod(shape) == prod(shape_of(value)) == 1:
        value = node.reshape(value, shape)
    _check_alike("a value that it carries", argument, value)
    return value


def _always(flag: SSAValue | None) -> bool:
    return flag is None or bool(constant_value(flag))
