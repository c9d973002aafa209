"""The meaning of the `nn` ops. Float sums are taken in float64, and rounded once."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from qnnc.dialects import nn
from qnnc.dialects.tensors import Array, dtype_of, shape_of
from qnnc.reference.interpreter import meaning
from qnnc.reference.windows import convolve, scatter, taps, window_counts, window_sums


def _ordering_zeros(extreme: np.ufunc, wins: bool) -> Callable[[Array, Array], Array]:
    """NumPy picks either of two zeros. Here -0 is the lesser; `wins` is the sign bit that does."""

    def choose(lhs: Array, rhs: Array) -> Array:
        if lhs.dtype.kind != "f":
            return extreme(lhs, rhs)
        return np.where(lhs == rhs, np.where(np.signbit(lhs) == wins, lhs, rhs), extreme(lhs, rhs))

    return choose


_maximum, _minimum = _ordering_zeros(np.maximum, False), _ordering_zeros(np.minimum, True)

_BINARY = {
    nn.AddOp: np.add,
    nn.SubtractOp: np.subtract,
    nn.MulOp: np.multiply,
    nn.MaximumOp: _maximum,
    nn.MinimumOp: _minimum,
    nn.PowerOp: np.float_power,  # `power` takes a scalar 0.5 for sqrt, which differs at -inf
    nn.EqualOp: np.equal,
    nn.LessOp: np.less,
}

_erf = np.vectorize(math.erf, [np.float64])

FUNCTIONS: dict[type[nn.UnaryOp], Callable[[Array], Array]] = {
    nn.AbsOp: np.abs,
    nn.CosOp: np.cos,
    nn.ErfOp: _erf,
    nn.ExpOp: np.exp,
    nn.FloorOp: np.floor,
    nn.GeluOp: lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
    nn.HardSwishOp: lambda x: x * np.clip(x + 3, 0, 6) / 6,
    nn.LogOp: np.log,
    nn.RoundOp: np.rint,
    nn.RsqrtOp: lambda x: 1 / np.sqrt(x),
    nn.SigmoidOp: lambda x: 1 / (1 + np.exp(-x)),
    nn.SinOp: np.sin,
    nn.SqrtOp: np.sqrt,
    nn.TanhOp: np.tanh,
}

_REDUCTIONS = {
    nn.ReduceMaxOp: np.max,
    nn.ReduceMeanOp: np.mean,
    nn.ReduceMinOp: np.min,
    nn.ReduceProductOp: np.prod,
    nn.ReduceSumOp: np.sum,
}


def precise(values: Array) -> Array:
    return values.astype(np.float64) if values.dtype.kind == "f" else values


def along(vector: Array, axis: int | None, rank: int) -> Array:
    """Shape a scalar or a vector to broadcast along `axis`."""
    if vector.size == 1 or axis is None:
        return vector.reshape(())
    return vector.reshape(-1, *[1] * (rank - 1 - axis % rank))


def multiply(op: nn.Product, input: Array, weights: Array) -> Array:
    if isinstance(op, nn.Convolution):
        return convolve(op, input, weights)
    if isinstance(op, nn.TransposedConvolution):
        return scatter(op, input, weights.reshape(op.groups.value.data, -1, *weights.shape[-3:]))
    return input @ (weights.T if isinstance(op, nn.Dense) else weights)


@meaning.register
def product(op: nn.FloatProduct, input: Array, weights: Array) -> Array:
    return multiply(op, input.astype(np.float64), weights.astype(np.float64))


@meaning.register
def binary(op: nn.BinaryOp, lhs: Array, rhs: Array) -> Array:
    return _BINARY[type(op)](lhs, rhs)


@meaning.register
def bias_add(op: nn.BiasAddOp, input: Array, bias: Array) -> Array:
    return input + along(bias, op.axis.value.data, input.ndim)


@meaning.register
def divide(op: nn.DivideOp, lhs: Array, rhs: Array) -> Array:
    if lhs.dtype.kind == "f":
        return lhs / rhs
    return (lhs - np.fmod(lhs, rhs)) // rhs  # NumPy gives 0 for a division by 0


@meaning.register
def select(op: nn.SelectOp, condition: Array, chosen: Array, otherwise: Array) -> Array:
    return np.where(condition, chosen, otherwise)


@meaning.register
def function(op: nn.UnaryOp, input: Array) -> Array:
    return FUNCTIONS[type(op)](precise(input))


@meaning.register
def leaky_relu(op: nn.LeakyReluOp, input: Array) -> Array:
    return np.where(input < 0, input * np.float32(op.alpha.value.data), input)


@meaning.register
def cast(op: nn.CastOp, input: Array) -> Array:
    dtype = dtype_of(op.result)
    if input.dtype.kind != "f" or dtype.kind not in "iu":
        return input  # `evaluate` converts every result to its op's type
    limits, values = np.iinfo(dtype), precise(input)
    is_inside = (values > limits.min) & (values < float(limits.max + 1))
    outside = np.where(values > 0, dtype.type(limits.max), dtype.type(limits.min))
    return np.where(
        is_inside | np.isnan(values), np.where(is_inside, values, 0).astype(dtype), outside
    )


def _of_nothing(op: nn.ReduceOp, dtype: np.dtype[Any]) -> float:
    is_float = dtype.kind == "f"
    low, high = (-np.inf, np.inf) if is_float else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    results = {nn.ReduceMaxOp: low, nn.ReduceMinOp: high, nn.ReduceProductOp: 1}
    return results.get(type(op), np.nan if is_float and isinstance(op, nn.ReduceMeanOp) else 0)


@meaning.register
def reduction(op: nn.ReduceOp, input: Array) -> Array:
    if not input.size:
        return np.full(shape_of(op.result), _of_nothing(op, input.dtype))
    result = _REDUCTIONS[type(op)](precise(input), op.reduced_axes, keepdims=True)
    if input.dtype.kind != "f" or not isinstance(op, nn.ReduceMaxOp | nn.ReduceMinOp):
        return result
    signs = _REDUCTIONS[type(op)](np.copysign(1, input), op.reduced_axes, keepdims=True)
    return np.where(result == 0, np.copysign(0, signs), result)


@meaning.register
def arg_extreme(op: nn.ArgExtremeOp, input: Array) -> Array:
    find = np.argmax if isinstance(op, nn.ArgMaxOp) else np.argmin
    return find(input, op.reduced_axis, keepdims=True)


@meaning.register
def softmax(op: nn.SoftmaxOp, input: Array) -> Array:
    powers = np.exp(precise(input) - input.max(op.reduced_axis, keepdims=True))
    return powers / powers.sum(op.reduced_axis, keepdims=True)


@meaning.register
def max_pool(op: nn.MaxPool2DOp, input: Array) -> Array:
    lowest = -np.inf if input.dtype.kind == "f" else np.iinfo(input.dtype).min
    return reduce(_maximum, taps(op, input, lowest, lowest))


@meaning.register
def average_pool(op: nn.AvgPool2DOp, input: Array) -> Array:
    return window_sums(op, input.astype(np.float64)) / window_counts(op)
