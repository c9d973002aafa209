"""Sizes that a node needs to be equal, and that are spelt differently.

The operand is sliced to the other spelling, on the condition that this takes nothing away. Where
they are broadcast, a size that the run decides is stretched instead, since it may turn out to be 1.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product
from math import gcd, prod

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import (
    OR_0,
    Size,
    SizeNeeded,
    evaluate,
    is_fixed,
    may_hold,
    symbols_of,
    terms_of,
    unit_of,
    whole_range,
)
from qnnc.dialects import nn
from qnnc.dialects.base import SizesDiffer, with_extent
from qnnc.dialects.tensors import Shape, shape_of
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.node import Node

_MOST_GUESSES = 256


def with_agreeing_inputs(node: Node, error: SizesDiffer) -> Node | None:
    """The node on inputs that have only one of the two sizes.

    None where they cannot be equal; for plain symbols, which are better given one name or value;
    and for a number that is broadcast, where the other size may as well be 1. But a size that the
    run decides can be given no other name or value, so the run checks it.
    """
    first, second = pair = error.pair
    symbolic = [each for each in pair if isinstance(each, Size)]
    are_plain = all(each.name for each in symbolic)
    if error.are_broadcast:
        is_guess = (are_plain and not _is_in_mode(node)) or len(symbolic) == 1
    else:  # a subgraph may never run, and so says nothing about the inputs
        is_guess = are_plain and node.scope.assumptions is not None
    if is_guess and not node.scope.decides(*pair):
        return None
    if error.are_broadcast and (broadcast := _with_stretched_inputs(node, first, second)):
        return broadcast
    present = [each for each in symbolic if any(each in _shape(tensor) for tensor in node.tensors)]
    if not present or not _may_agree(first, second):
        return None

    def dispensability(size: Size) -> tuple[int, ...]:
        """A convolution's result and attention's scores keep their sizes, so that they fuse.

        A multiple comes from upsampling, and a mask has fewer axes than the scores.
        """
        holders = (shape for shape in map(_shape, node.tensors) if size in shape)
        axes = max(len(shape) - shape.count(1) for shape in holders)
        return node.scope.decides(size), unit_of(size)[0], -axes

    dropped = max(present, key=dispensability)

    def agreeing(tensor: Tensor | None) -> Tensor | None:
        if tensor is None or dropped not in (shape := _shape(tensor)):
            return tensor
        spelt = [first + second - dropped if size == dropped else size for size in shape]
        return tensor._replace(value=_respelt(node, node.materialize(tensor.value), spelt))

    return replace(node, tensors=[*map(agreeing, node.tensors)])


def _is_in_mode(node: Node) -> bool:
    """Where inputs may be empty, as in a merged decoder, each branch takes sizes of its own."""
    scope = node.scope
    return scope.assumptions is None and any(name.endswith(OR_0) for name in scope.given)


def _with_stretched_inputs(node: Node, first: int, second: int) -> Node | None:
    """Formulas of one symbol are two spellings of a size, so neither is stretched."""
    scope, shapes = node.scope, [*map(_shape, node.tensors)]

    def axes_of(size: int) -> set[int]:
        return {axis for shape in shapes for axis in range(-len(shape), 0) if shape[axis] == size}

    def readiness(size: int) -> tuple[bool, ...]:
        """The result keeps an input's size if it can, and else one that lasts through a loop."""
        may_stretch = scope.decides(size) and _may_agree(size, 1) and bool(axes_of(size))
        return may_stretch, size in scope.often_1, scope.varies(size)

    kept, size = sorted((first, second), key=readiness)
    if not readiness(size)[0] or symbols_of(size) & symbols_of(kept):
        return None
    # Only the axis on which they meet grows. Broadcasting lines the axes up from the last.
    axes = axes_of(size)
    if len(axes) > 1 and (node.op_type == "Einsum" or not (axes := axes & axes_of(kept))):
        return None
    axis = min(axes)
    is_mutual = readiness(kept) == readiness(size) and axis in axes_of(kept)
    new = broadcast_size(node, size, kept) if is_mutual else kept

    def grown(tensor: Tensor | None, shape: Shape) -> Tensor | None:
        if tensor is None or len(shape) < -axis or shape[axis] not in (size, kept):
            return tensor
        wanted = with_extent(shape, axis + len(shape), new)
        return tensor._replace(value=stretched(node, node.materialize(tensor.value), wanted))

    return replace(node, tensors=[*map(grown, node.tensors, shapes)])


def broadcast_size(node: Node, first: int, second: int) -> int:
    """Of two symbolic sizes, either of which may turn out to be 1."""
    decided, key = node.scope.decided, ("broadcast", frozenset((first, second)))
    if key not in decided:
        number = node.number(second)
        size = node.decide(node.select(node.equal(number, 1), first, number), key=key)
        # It is what it comes to with either of them, too.
        decided.update({("broadcast", frozenset((size, each))): size for each in (first, second)})
        decided[key] = size
    return decided[key]


def stretched(node: Node, value: SSAValue, shape: Sequence[int]) -> SSAValue:
    """Each size must turn out to be the new one, or 1. That takes a gather, so is the slow way."""
    for axis, (old, new) in enumerate(zip(shape_of(value), shape, strict=True)):
        if old != new:
            require_broadcast(node, old, new)
            value = node.gather(value, node.binary(nn.MinimumOp, node.count(0, new), old - 1), axis)
    return value


def require_broadcast(node: Node, size: int, other: int) -> None:
    """The run fails unless `size` is 1 or the other."""
    zero = (size - 1) * (size - other)
    reason = "it has sizes that do not broadcast: a decided one must be 1, or equal the other"
    for condition in (zero, -zero):
        node.label(node.builder.insert(nn.RequireOp(condition, reason)))


def fit_for_reshape(node: Node, value: SSAValue, new: Sequence[int]) -> SSAValue:
    """With as many elements as `new` has, if only one spelling of its sizes gives that.

    So an axis that is cut into blocks must be a multiple of their size, and one that is dropped 1.
    """
    old = shape_of(value)
    if is_fixed(*old) or not all(size == -1 or may_hold(size - 1) for size in new):
        return value
    stated, is_open = prod(size for size in new if size != -1), -1 in new
    numbers = sorted({size for size in (1, *new) if is_fixed(size) and size > 0})
    factors = [Size((((atom,), 1),)) for monomial, _ in terms_of(stated) for atom in monomial]

    def fits(shape: Shape) -> bool:
        return _divides(unit_of(stated)[1], prod(shape)) if is_open else prod(shape) == stated

    def spellings(size: int) -> list[int]:
        if not isinstance(size, Size) or _divides(unit_of(size)[1], stated):
            return [size]
        others = [size // each * each for each in numbers]
        if not is_open:
            own = [each for each in factors if symbols_of(each) <= symbols_of(size)]
            others += [each * number for each in own + [1] * (not size.name) for number in numbers]
        return [each for each in dict.fromkeys(others) if _may_agree(size, each)]

    if not fits(old):
        found = [*filter(fits, islice(product(*map(spellings, old)), _MOST_GUESSES))]
        if not found and not is_open and _seem_equal(prod(old), stated):
            return _respelt(node, node.reshape(value, [prod(old)]), [stated])
        if not found or (len(found) > 1 and not is_open):
            return value
        value = _respelt(node, value, found[0])
    return _divisible(node, value, stated) if is_open else value


def _divisible(node: Node, value: SSAValue, divisor: int) -> SSAValue:
    """On the condition that `divisor` divides its count, as the symbolic part of it does."""
    shape, (number, symbolic) = shape_of(value), unit_of(divisor)
    count, rest = unit_of(prod(shape) // symbolic)
    if is_fixed(rest) or (block := number // gcd(number, count)) == 1:
        return value
    if not _may_agree(rest, whole := rest // block * block):
        return value
    # Where one axis decides, the others stay apart, and so keep their layout.
    for axis, size in enumerate(shape):
        if not is_fixed(size) and unit_of(size)[1] == rest:
            return _respelt(node, value, with_extent(shape, axis, size // rest * whole))
    others = prod(shape) // rest
    return _respelt(node, node.reshape(value, (others, rest)), (others, whole))


def reshape_by_count(node: Node, value: SSAValue, new: Sequence[int]) -> SSAValue:
    """Where the run decides some of the sizes, it also checks that the counts of elements agree."""
    count, others = prod(shape_of(value)), -prod(new)
    if list(new).count(-1) == 1 and not _divides(others, count):
        total, divisor = (node.scalar(each, np.dtype(np.int64)) for each in (count, others))
        left = node.decide(node.divide(total, node.binary(nn.MaximumOp, divisor, 1)), count)
        new = [left if size == -1 else size for size in new]
    if -1 not in new and prod(new) != count:
        value = _respelt(node, node.reshape(value, [count]), [prod(new)])
    return node.reshape(value, new)


def _respelt(node: Node, value: SSAValue, shape: Sequence[int]) -> SSAValue:
    for old, new in zip(shape_of(value), shape, strict=True):
        node.assume(old - new)
        node.assume(new - old)
    return node.emit(nn.SliceOp(value, [*map(whole_range, shape)]))


def _may_agree(first: int, second: int) -> bool:
    return may_hold(first - second) and may_hold(second - first)


def _seem_equal(first: int, second: int) -> bool:
    """As `n - n // 2` and `(n + 1) // 2` are. It is no proof, so a condition must follow."""
    names = sorted(symbols_of(first, second))
    trials = (
        {name: start + 7 * place for place, name in enumerate(names)} for start in range(32, 96)
    )
    return all(evaluate(first - second, values) == 0 for values in trials)


def _divides(factor: int, size: int) -> bool:
    with suppress(SizeNeeded):
        return size % factor == 0
    return False


def _shape(tensor: Tensor | None) -> Shape:
    return shape_of(tensor.value) if tensor and isinstance(tensor.value, SSAValue) else ()
