"""The ops that look along whole axes."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from qnnc.artifact.sizes import MAX_SIZE, may_hold
from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import Array, DType, Shape, constant_value
from qnnc.lowering.ir.affine import dims
from qnnc.lowering.ir.expressions import (
    Expr,
    at_least,
    at_most,
    known,
    literal,
    maximum,
    minimum,
    where,
)
from qnnc.lowering.ir.split_sums import LANES
from qnnc.lowering.to_linalg.emitter import Emitter, lower
from qnnc.lowering.to_linalg.functions import exp_of_negative
from qnnc.lowering.to_linalg.quantized import parameters
from qnnc.lowering.to_linalg.rounding import to_stored

Combine = Callable[[Expr, Expr], Expr]


def reduce(
    emitter: Emitter, expr: Expr, axes: Sequence[int], initial: Array, combine: Combine
) -> Expr:
    """Fold `combine(so_far, element)` over `axes`, which keep size 1.

    The order of the steps depends on the sizes, but not on whether they are symbolic.
    """
    last = len(expr.shape) - 1
    if last in axes:
        rounds = initial.dtype.kind == "f" and combine in (Expr.__add__, Expr.__mul__)
        is_split = rounds and may_hold(expr.shape[last] - LANES)
        expr = _fold(emitter, expr, [last], initial, combine, is_split)
    others = [axis for axis in axes if axis != last and (last not in axes or expr.shape[axis] != 1)]
    return _fold(emitter, expr, others, initial, combine) if others else expr


def _fold(
    emitter: Emitter,
    expr: Expr,
    axes: Sequence[int],
    initial: Array,
    combine: Combine,
    is_split: bool = False,
) -> Expr:
    rank = len(expr.shape)
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(expr.shape))
    loops = dict(zip(axes, dims(len(axes), start=rank), strict=True))
    indices = tuple(loops.get(axis, loop) for axis, loop in enumerate(dims(rank)))
    extents = tuple(expr.shape[axis] for axis in axes)
    return emitter.fold(shape, extents, initial, combine, expr, indices, is_split)


def _lowest(dtype: DType) -> Array:
    return np.array(-np.inf if dtype.kind == "f" else np.iinfo(dtype).min, dtype)


def _highest(dtype: DType) -> Array:
    return np.array(np.inf if dtype.kind == "f" else np.iinfo(dtype).max, dtype)


def _sum(emitter: Emitter, expr: Expr, axes: Shape) -> Expr:
    return reduce(emitter, expr, axes, np.zeros((), expr.dtype), Expr.__add__)


def _max(emitter: Emitter, expr: Expr, axes: Shape) -> Expr:
    return reduce(emitter, expr, axes, _lowest(expr.dtype), maximum)


def _min(emitter: Emitter, expr: Expr, axes: Shape) -> Expr:
    return reduce(emitter, expr, axes, _highest(expr.dtype), minimum)


def _product(emitter: Emitter, expr: Expr, axes: Shape) -> Expr:
    return reduce(emitter, expr, axes, np.ones((), expr.dtype), Expr.__mul__)


def _mean(emitter: Emitter, expr: Expr, axes: Shape) -> Expr:
    count = emitter.size(prod(expr.shape[axis] for axis in axes), expr.dtype)
    return _sum(emitter, expr, axes) / count


_REDUCTIONS: dict[type[nn.ReduceOp], Callable[[Emitter, Expr, Shape], Expr]] = {
    nn.ReduceMaxOp: _max,
    nn.ReduceMeanOp: _mean,
    nn.ReduceMinOp: _min,
    nn.ReduceProductOp: _product,
    nn.ReduceSumOp: _sum,
}


@lower.register
def reduction(op: nn.ReduceOp, emitter: Emitter) -> Expr:
    return _REDUCTIONS[type(op)](emitter, emitter[op.input], op.reduced_axes)


@lower.register
def arg_extreme(op: nn.ArgExtremeOp, emitter: Emitter) -> Expr:
    input, axis = emitter[op.input], op.reduced_axis
    extreme = (_max if isinstance(op, nn.ArgMaxOp) else _min)(emitter, input, (axis,))
    size = input.shape[axis]
    index = emitter.iota((size,)).along(axis, len(input.shape))
    candidate = where(input.equals(emitter.store(extreme)), index, MAX_SIZE)
    if input.dtype.kind == "f":  # if there is a NaN, it is the extreme, and equals nothing
        candidate = where(input.equals(input), candidate, index)
    return _min(emitter, candidate, (axis,)).astype(np.int64)


def _larger(so_far: Expr, element: Expr) -> Expr:
    """Passes over a NaN."""
    return at_least(element, so_far)


def _smaller(so_far: Expr, element: Expr) -> Expr:
    return at_most(element, so_far)


@lower.register
def softmax(op: nn.SoftmaxOp, emitter: Emitter) -> Expr:
    input, axes = emitter[op.input], (op.reduced_axis,)
    largest = emitter.store(reduce(emitter, input, axes, _lowest(input.dtype), _larger))
    powers = emitter.store(exp_of_negative(input - largest))
    return powers / emitter.store(_sum(emitter, powers, axes))


@lower.register
def quantized_softmax(op: qnn.SoftmaxOp, emitter: Emitter) -> Expr:
    output_scale, output_zero_point = parameters(op, emitter, *op.quantization("output_"))
    input, scale = emitter[op.input], constant_value(op.input_scale)
    assert scale is not None
    axes = (op.over.value.data % len(input.shape),)
    table = np.rint(np.exp(-scale.item() * np.arange(256**input.dtype.itemsize)) * op.ONE)
    below = emitter.store(_max(emitter, input, axes)).astype(np.int32) - input.astype(np.int32)
    powers = emitter.store(emitter.take(known(table.astype(np.int32)), below))
    total = emitter.store(_sum(emitter, powers.astype(np.int64), axes).astype(np.float32))
    shares = powers.astype(np.float32) / total
    return to_stored(shares / output_scale, output_zero_point)


@lower.register
def dynamic_quantize(op: qnn.DynamicQuantizeOp, emitter: Emitter) -> tuple[Expr, ...]:
    input, zero = emitter[op.input], np.zeros((), np.float32)
    axes, ends = range(len(input.shape)), (_smaller, _larger)
    # Each row's extremes come first, so that both can be chained to the kernel that writes the row.
    by_row = [reduce(emitter, input, axes[-1:], zero, combine) for combine in ends]
    low, high = (
        combine(
            literal(0, np.float32),
            emitter.store(reduce(emitter, extremes, axes[:-1], zero, combine)).view(()),
        )
        for combine, extremes in zip(ends, by_row, strict=True)
    )
    scale = emitter.store(where(high > low, (high - low) / 255, 1))
    zero_point = emitter.store(to_stored((0 - low) / scale, known(np.uint8(0))))
    return to_stored(input / scale, zero_point), scale, zero_point
