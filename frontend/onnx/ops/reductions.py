"""Ops that look along whole axes."""

from collections.abc import Callable
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.base import check_axes, check_axis
from qnnc.dialects.tensors import BOOL, FLOAT32, FLOAT64, DType, Shape, dtype_of, shape_of
from qnnc.errors import UnsupportedError
from qnnc.frontend.emit.float64_functions import apply
from qnnc.frontend.emit.lazy_constants import Value, is_empty
from qnnc.frontend.emit.ranges import take_range
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.ops.functions import log_of_one_plus

Reduction = Callable[[Node, SSAValue, Shape], SSAValue]


def _plain(kind: type[nn.ReduceOp]) -> Reduction:
    return lambda node, input, axes: node.emit(kind(input, axes)) if axes else input


_sum, _largest = _plain(nn.ReduceSumOp), _plain(nn.ReduceMaxOp)


def mean_over(node: Node, input: SSAValue, axes: Shape) -> SSAValue:
    if dtype_of(input) == FLOAT32:
        return _plain(nn.ReduceMeanOp)(node, input, axes)
    return node.divide(_sum(node, input, axes), prod(shape_of(input)[axis] for axis in axes))


def sum_of_magnitudes(node: Node, input: SSAValue, axes: Shape) -> SSAValue:
    return _sum(node, node.emit(nn.AbsOp(input)), axes)


def _sum_of_squares(node: Node, input: SSAValue, axes: Shape) -> SSAValue:
    return _sum(node, node.mul(input, input), axes)


def length(node: Node, input: SSAValue, axes: Shape) -> SSAValue:
    return apply(node, nn.SqrtOp, _sum_of_squares(node, input, axes))


def _log_sum(node: Node, input: SSAValue, axes: Shape) -> SSAValue:
    return apply(node, nn.LogOp, _sum(node, input, axes))


def _log_sum_exp(node: Node, input: SSAValue, axes: Shape) -> SSAValue:
    # The shift stays finite, because an infinity less itself is NaN.
    limit = float(np.finfo(dtype_of(input)).max)
    shift = node.clamp(_largest(node, input, axes), -limit, limit)
    return node.add(_log_sum(node, apply(node, nn.ExpOp, node.subtract(input, shift)), axes), shift)


_REDUCTIONS: dict[str, tuple[Reduction, float]] = {
    "ReduceL1": (sum_of_magnitudes, 0),
    "ReduceL2": (length, 0),
    "ReduceLogSum": (_log_sum, -np.inf),
    "ReduceLogSumExp": (_log_sum_exp, -np.inf),
    "ReduceMax": (_largest, -np.inf),
    "ReduceMean": (mean_over, np.nan),
    "ReduceMin": (_plain(nn.ReduceMinOp), np.inf),
    "ReduceProd": (_plain(nn.ReduceProductOp), 1),
    "ReduceSum": (_sum, 0),
    "ReduceSumSquare": (_sum_of_squares, 0),
}
"""Each with its result for no elements."""
_FLOATS_ONLY = (length, _log_sum, _log_sum_exp)


def _reduced_shape(node: Node, axes: Shape) -> Shape:
    sizes = enumerate(node.shape(0))
    if node.integer("keepdims", 1):
        return tuple(1 if axis in axes else size for axis, size in sizes)
    return tuple(size for axis, size in sizes if axis not in axes)


def _nearest(value: float, dtype: DType) -> float:
    if dtype.kind == "f":
        return value
    if np.isnan(value):
        raise UnsupportedError("the mean of no integers is not defined")
    if dtype == BOOL:
        return value > 0
    return max(np.iinfo(dtype).min, min(value, np.iinfo(dtype).max))


@converts(*_REDUCTIONS, constants=[1])
def reduce(node: Node) -> Value:
    reduction, of_nothing = _REDUCTIONS[node.op_type]
    axes = check_axes(node.listed(1, "axes", ()), node.shape(0))
    if not node.integer("noop_with_empty_axes", 0) and not axes:
        axes = tuple(range(len(node.shape(0))))
    shape = _reduced_shape(node, axes)
    if is_empty(node.value(0)):
        node.allowance.spend(shape, node.dtype(0).itemsize)
        return np.full(shape, _nearest(of_nothing, node.dtype(0)), node.dtype(0))
    input = node.reals(0) if reduction in _FLOATS_ONLY else node.input(0)
    return node.reshape(reduction(node, input, axes), shape)


@converts("ArgMax", "ArgMin")
def arg_extreme(node: Node) -> SSAValue:
    kind = nn.ArgMaxOp if node.op_type == "ArgMax" else nn.ArgMinOp
    input, axis = node.input(0), check_axis(node.integer("axis", 0), node.shape(0))
    if node.integer("select_last_index", 0):
        size = node.shape(0)[axis]
        backward = take_range(node, input, axis, range(size)[::-1])
        index = node.subtract(size - 1, node.emit(kind(backward, axis)))
    else:
        index = node.emit(kind(input, axis))
    return node.reshape(index, _reduced_shape(node, (axis,)))


def _rows(node: Node, input: SSAValue, axis: int, opset: int) -> tuple[SSAValue, int]:
    """Before opset 13, a softmax takes all the axes from `axis` on as one."""
    shape = shape_of(input)
    axis = check_axis(axis, shape)
    return node.reshape(input, (*shape[:axis], -1)) if opset < 13 else input, axis


def _softmax_axis(node: Node) -> int:
    return node.integer("axis", 1 if node.opset < 13 else -1)


def softmax_along(node: Node, input: SSAValue, axis: int, opset: int) -> SSAValue:
    rows, axis = _rows(node, input, axis, opset)
    if dtype_of(input) != FLOAT64:
        return node.reshape(node.emit(nn.SoftmaxOp(rows, axis)), shape_of(input))
    powers = apply(node, nn.ExpOp, node.subtract(rows, _largest(node, rows, (axis,))))
    return node.reshape(node.divide(powers, _sum(node, powers, (axis,))), shape_of(input))


@converts("Softmax")
def softmax(node: Node) -> Value:
    if is_empty(node.value(0)):
        return node.value(0)
    return softmax_along(node, node.reals(0), _softmax_axis(node), node.opset)


@converts("LogSoftmax")
def log_softmax(node: Node) -> Value:
    if is_empty(node.value(0)):
        return node.value(0)
    rows, axis = _rows(node, node.reals(0), _softmax_axis(node), node.opset)
    shifted = node.subtract(rows, _largest(node, rows, (axis,)))
    # The largest entry's 1 stays out of the sum, where it would swallow the small entries.
    is_largest = node.equal(shifted, 0)
    others = _sum(node, node.select(is_largest, 0, apply(node, nn.ExpOp, shifted)), (axis,))
    ties = node.subtract(_sum(node, node.cast(is_largest, node.dtype(0)), (axis,)), 1)
    total = log_of_one_plus(node, node.add(others, ties))
    return node.reshape(node.subtract(shifted, total), node.shape(0))


@converts("CumSum", constants=[1])
def cumulative_sum(node: Node) -> Value:
    axis = check_axis(node.constant_int(1, "axis"), node.shape(0))
    if is_empty(node.value(0)):
        return node.value(0)
    exclusive, reverse = (bool(node.integer(name, 0)) for name in ("exclusive", "reverse"))
    return node.emit(nn.CumulativeSumOp(node.input(0), axis, exclusive, reverse))
