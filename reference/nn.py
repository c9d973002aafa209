"""The meaning of the `nn` ops. Float sums are taken in float64, and rounded once."""

from functools import reduce

import numpy as np

from qnnc.dialects import nn
from qnnc.dialects.tensors import Array, shape_of
from qnnc.reference.interpreter import meaning
from qnnc.reference.windows import convolve, taps, window_counts, window_sums

_BINARY = {
    nn.AddOp: np.add,
    nn.SubtractOp: np.subtract,
    nn.MulOp: np.multiply,
    nn.MaximumOp: np.maximum,
    nn.MinimumOp: np.minimum,
}


def along(vector: Array, axis: int | None, rank: int) -> Array:
    """Shape a scalar or a vector to broadcast along `axis`."""
    if vector.size == 1 or axis is None:
        return vector.reshape(())
    return vector.reshape(-1, *[1] * (rank - 1 - axis % rank))


def multiply(op: nn.Product, input: Array, weights: Array) -> Array:
    if isinstance(op, nn.Convolution):
        return convolve(op, input, weights)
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
def cast(op: nn.CastOp, input: Array) -> Array:
    return input  # `evaluate` converts every result to its op's type


@meaning.register
def max_pool(op: nn.MaxPool2DOp, input: Array) -> Array:
    lowest = -np.inf if input.dtype.kind == "f" else np.iinfo(input.dtype).min
    return reduce(np.maximum, taps(op, input, lowest, lowest))


@meaning.register
def average_pool(op: nn.AvgPool2DOp, input: Array) -> Array:
    return window_sums(op, input.astype(np.float64)) / window_counts(op)


@meaning.register
def reshape(op: nn.ReshapeOp, input: Array) -> Array:
    return input.reshape(shape_of(op.result))


@meaning.register
def transpose(op: nn.TransposeOp, input: Array) -> Array:
    return input.transpose(op.permutation.get_values())
