"""What the converters of quantized ops share."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from qnnc.dialects import nn
from qnnc.dialects.base import check_dtype
from qnnc.dialects.tensors import FLOAT32, INTEGERS, NARROW_INTEGERS, Array, DType, every_value
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.tflite.fixed_point import INT32_ZERO, Multiplier, rescale
from qnnc.frontend.tflite.graph import Tensor
from qnnc.frontend.tflite.node import Node

_TANH = 4
_BOUNDS = {0: (-np.inf, np.inf), 1: (0, np.inf), 2: (-1, 1), 3: (0, 6)}
"""Of each fused activation, by its code."""


def rounded(x: Any) -> Any:
    """C's `round`, as an int32. A whole half would carry the number just below a tie past it."""
    nearly_half = np.nextafter(x.dtype.type(0.5), x.dtype.type(0))
    nudged = x + np.where(x < 0, np.asarray(-nearly_half), np.asarray(nearly_half))
    if isinstance(nudged, np.ndarray | np.generic):  # as nn.cast has it
        nudged = np.nan_to_num(nudged).clip(-(2**31), 2**31 - 128)
    return nudged.astype(np.int32)


def saturated(x: Any, dtype: DType) -> Any:
    return x.clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def stored_as(steps: Any, tensor: Tensor) -> Any:
    """A float count of steps, as one of the tensor's elements."""
    zero_point, limits = int(zero_point_of(tensor)), np.iinfo(tensor.dtype)
    inside = rounded(steps).clip(limits.min - zero_point, limits.max - zero_point)
    return (inside + zero_point).astype(tensor.dtype)


def zero_point_of(tensor: Tensor) -> Array:
    """Of a tensor that must be quantized."""
    if tensor.dtype not in NARROW_INTEGERS:
        raise ModelError(f"tensor {tensor.name!r} must be quantized, not {tensor.type}")
    return tensor.zero_point


def steps_of(stored: Any, tensor: Tensor) -> Any:
    wide = stored.astype(np.int32)
    return wide - int(tensor.zero_point) if tensor.zero_point else wide


def steps(node: Node, index: int) -> Any:
    """An input less its zero point, as int32."""
    return steps_of(node.stored(index), node.tensor(index))


def ratio_of(to: Tensor, *sources: Tensor) -> float:
    """The product of the sources' scales, in steps of `to`. TFLite works it out in float64."""
    return prod(float(each.scale) for each in sources) / float(to.scale)


def rescaled(
    node: Node, index: int, ratio: Any, to: Array = INT32_ZERO, extra_bits: int = 0
) -> Any:
    """An input's steps, doubled `extra_bits` times, and then multiplied by a ratio."""
    check_dtype(f"input {index}", node.input(index), INTEGERS)
    multiplier, zero_point = Multiplier.of(ratio), int(node.tensor(index).zero_point)
    if extra_bits and multiplier.shift > 31:  # one op shifts either left or right
        return rescale(steps(node, index) * 2**extra_bits, multiplier, to)
    by = multiplier.digits, np.maximum(multiplier.shift - extra_bits, 0)
    return rescale(node.array(index), by, to, -zero_point or None)


def clamped(x: Any, tensor: Tensor, low: float, high: float) -> Any:
    """Between two real numbers, for a value that is stored as `tensor` is."""
    for bound, limit in ((low, np.maximum), (high, np.minimum)):
        if np.isinf(bound):
            continue
        if not tensor.is_quantized:
            x = limit(x, bound)
        elif (end := stored_as(np.float32(bound) / tensor.scale, tensor)) != (
            np.iinfo(tensor.dtype).min if limit is np.maximum else np.iinfo(tensor.dtype).max
        ):
            x = limit(x, int(end))
    return x


def activated(node: Node, x: Any) -> Any:
    """The op's result, after its fused activation."""
    code = node.option("fused_activation_function", 0)
    if code == _TANH and x.dtype == FLOAT32:
        return node.wrap(node.emit(nn.TanhOp(x.value)))
    if code not in _BOUNDS:
        raise UnsupportedError(f"the fused activation {code} is not supported for {x.dtype}")
    return clamped(x, node.output, *_BOUNDS[code])


def tabulated(node: Node, function: Callable[[Array], Array]) -> Any:
    """A function of the first input's steps, as a table with an entry for each of its values."""
    stored, dtype = node.stored(0), zero_point_of(node.output).dtype
    table = function(steps_of(every_value(stored.dtype), node.tensor(0)))
    return node.gather(node.materialize(saturated(table, dtype)), stored.value, 0)
