"""Ops that look along whole axes."""

from math import prod
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import is_fixed
from qnnc.dialects import nn
from qnnc.dialects.base import check_axis
from qnnc.dialects.tensors import shape_of
from qnnc.errors import UnsupportedError
from qnnc.frontend.emit.indices import coordinates_along, take_at
from qnnc.frontend.tflite.fixed_point import Multiplier, look_up, normalized, rescale
from qnnc.frontend.tflite.node import Node, converts
from qnnc.frontend.tflite.quantized import ratio_of, rescaled, zero_point_of

_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)
_PLAIN: dict[str, type[nn.ReduceOp]] = {
    "MEAN": nn.ReduceMeanOp,
    "REDUCE_ALL": nn.ReduceMinOp,
    "REDUCE_ANY": nn.ReduceMaxOp,
    "REDUCE_MAX": nn.ReduceMaxOp,
    "REDUCE_MIN": nn.ReduceMinOp,
    "REDUCE_PROD": nn.ReduceProductOp,
    "SUM": nn.ReduceSumOp,
}


@converts(*_PLAIN)
def reduce(node: Node) -> SSAValue:
    shape, kind = node.shape(0), _PLAIN[node.op_type]
    axes = sorted(
        {check_axis(axis, shape) for axis in node.constant_ints(1, "axes")} if shape else ()
    )
    count = prod(shape[axis] for axis in axes)

    def over_axes(kind: type[nn.ReduceOp], x: Any) -> Any:
        return node.wrap(node.emit(kind(x.value, axes))) if axes else x

    if node.is_quantized and kind is nn.ReduceProductOp:
        raise UnsupportedError("quantized tensors are not supported")
    if node.is_quantized and kind in (nn.ReduceMeanOp, nn.ReduceSumOp):
        sums = over_axes(nn.ReduceSumOp, node.stored(0).astype(_INT32))
        result = _quantized_total(node, sums, count)
    elif kind is nn.ReduceMeanOp and node.dtype(0).kind != "f":
        sums = over_axes(nn.ReduceSumOp, node.array(0).astype(_INT64))
        result = (sums / count).astype(node.dtype(0))
    else:
        result = over_axes(kind, node.array(0))
    if node.option("keep_dims", False):
        return result
    return result.reshape(*(size for axis, size in enumerate(shape) if axis not in axes))


def _quantized_total(node: Node, sums: Any, count: int) -> Any:
    """A mean divides the multiplier, after doubling it as often as the count has bits but one."""
    source, to = node.tensor(0), node.output
    digits, shift = Multiplier.of(ratio_of(to, source))
    terms = np.int32(count) if is_fixed(count) else node.wrap(node.scalar(count, _INT32))
    if node.op_type == "MEAN":
        doublings = np.minimum(30 - normalized(terms)[1], 62 - int(shift))
        raised = look_up(np.int64(digits) << np.arange(31), doublings)
        digits, shift = (raised // terms.astype(_INT64)).astype(_INT32), doublings + int(shift)
    return rescale(sums, (digits, shift), zero_point_of(to), terms * -int(source.zero_point))


@converts("ARG_MAX", "ARG_MIN")
def arg_extreme(node: Node) -> SSAValue:
    shape, kind = node.shape(0), nn.ArgMaxOp if node.op_type == "ARG_MAX" else nn.ArgMinOp
    axis = check_axis(node.constant_int(1, "axis"), shape)
    input = (
        node.cast(node.input(0), np.dtype(np.uint8)) if node.dtype(0) == np.bool else node.input(0)
    )
    found = node.cast(
        node.emit(kind(input, axis)), _INT32 if node.output.type == "int32" else _INT64
    )
    return node.reshape(found, (*shape[:axis], *shape[axis + 1 :]))


@converts("CUMSUM")
def cumulative_sum(node: Node) -> Any:
    def summed(input: SSAValue) -> SSAValue:
        flags = node.option("exclusive", False), node.option("reverse", False)
        return node.emit(nn.CumulativeSumOp(input, node.constant_int(1, "axis"), *flags))

    if not node.is_quantized:
        return summed(node.input(0))
    sums = node.wrap(summed(rescaled(node, 0, 0.5, extra_bits=20).value))
    ratio, start = ratio_of(node.output, node.tensor(0)), -int(node.tensor(0).zero_point)
    # Micro, which alone has this kernel, starts its sums from the stored value 0.
    return rescale(sums, Multiplier.of(ratio / 2**19), zero_point_of(node.output), start << 19)


def top_of_rows(node: Node, input: SSAValue, count: int) -> list[SSAValue]:
    """The largest values of each row, in order, and their int32 indices."""
    indices = node.cast(node.emit(nn.TopKOp(input, count, -1)), _INT32)
    last = len(shape_of(input)) - 1
    return [take_at(node, input, coordinates_along(node, indices, last)), indices]


@converts("TOPK_V2")
def top_k(node: Node) -> list[SSAValue]:
    values, indices = top_of_rows(node, node.input(0), node.positive_size(1, "k"))
    return [values, node.cast(indices, node.operator.outputs[-1].dtype)]
