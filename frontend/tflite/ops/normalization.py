"""Softmax and the norms, which all work along the last axis."""

from typing import Any

import numpy as np

from qnnc.artifact.sizes import always_holds
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import check_axis
from qnnc.dialects.tensors import Array
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.tflite import tables
from qnnc.frontend.tflite.fixed_point import (
    ONE,
    Multiplier,
    exponential,
    halved,
    inverse_square_root,
    logarithm,
    look_up,
    normalized,
    reciprocal,
    rescale,
)
from qnnc.frontend.tflite.node import Node, converts
from qnnc.frontend.tflite.quantized import steps, zero_point_of

_SPAN = np.float32(2**16 - 1)


def _largest(node: Node, x: Any) -> Any:
    return node.wrap(node.emit(nn.ReduceMaxOp(x.value, [-1])))


def _distances(node: Node) -> Any:
    """How far each element is below its row's largest, as an unsigned integer of its own width."""
    x, unsigned = node.stored(0), f"u{node.dtype(0).itemsize}"
    return _largest(node, x).astype(unsigned) - x.astype(unsigned)


def _exponents(node: Node, beta: float) -> tuple[Array, Array]:
    """For each distance of bytes: the exponent in Q5, and its exponential in Q0."""
    factor = Multiplier.of(min(beta * float(node.tensor(0).scale) * 2**26, ONE - 1))
    distances = np.arange(256, dtype=np.int32)
    is_near = distances <= 31 * 2**26 >> max(31 - int(factor.shift), 0)
    exponents = np.where(is_near, rescale(-distances, factor), np.int32(-ONE))
    return exponents, np.where(is_near, exponential(exponents, 5), np.int32(0))


def _total(terms: Any, largest: int, count: int) -> Any:
    """Of each row. Where TFLite's sum would overflow, this one saturates."""
    if always_holds(ONE - largest * count):
        return terms.sum(-1)
    return np.minimum(terms.astype(np.int64).sum(-1), ONE).astype(np.int32)


@converts("SOFTMAX")
def softmax(node: Node) -> Any:
    beta = node.option("beta")
    if not node.is_quantized:
        return node.emit(
            nn.SoftmaxOp(node.input(0) if beta == 1 else node.mul(node.input(0), beta), -1)
        )
    if not beta > 0:
        raise ModelError(f"beta must be positive, not {beta}")
    if node.dtype(0).itemsize == 2:
        return _softmax_of_16_bits(node, beta)
    dtype, (_, table) = zero_point_of(node.output).dtype, _exponents(node, beta)
    powers = look_up(table, _distances(node))
    inverse, count = reciprocal(_total(halved(powers, 12), 2**19, node.shape(0)[-1]))
    shift = (73 - 8 * dtype.itemsize) - count
    return rescale(powers, (inverse, shift), np.array(np.iinfo(dtype).min, dtype))


def _softmax_of_16_bits(node: Node, beta: float) -> Any:
    """Its tables span `e^x` from -10 to 0, and `1 / (1 + x)` from 0 to 1."""
    exponentials = tables.sampled(np.exp, 10 / _SPAN, 2**15 - 1, 2 / _SPAN)
    inverses = tables.sampled(
        lambda x: 1 / np.asarray(1 + x, np.float32), 1 / _SPAN, -(2**15), 2 / _SPAN
    )
    factor = Multiplier.of(float(node.tensor(0).scale) * beta / (10 / 65535))
    exponents = np.maximum(rescale(-np.arange(2**16), factor), -(2**16) + 1) + (2**15 - 1)
    table = tables.interpolated(exponentials, np.minimum(exponents, 2**15 - 1))
    powers = look_up(table, _distances(node))
    leading, count = normalized(_total(powers.astype(np.int32), 2**15, node.shape(0)[-1]))
    fraction = (rescale(leading, (1, 14), rounding=qnn.UPWARD) - 3 * 2**15).clip(
        -(2**15), 2**15 - 1
    )
    inverse = tables.interpolated(inverses, fraction).astype(np.int32)
    return rescale(powers, (inverse, 30 - count), np.zeros((), np.int16), rounding=qnn.UPWARD)


@converts("LOG_SOFTMAX")
def log_softmax(node: Node) -> Any:
    if not node.is_quantized:
        shifted = (x := node.array(0)) - _largest(node, x)
        total = node.wrap(node.emit(nn.ExpOp(shifted.value))).sum(-1)
        return shifted - node.wrap(node.emit(nn.LogOp(total.value)))
    if (dtype := node.dtype(0)).itemsize == 2:
        raise UnsupportedError("int16 is not supported")
    (exponents, powers), distances = _exponents(node, 1), _distances(node)
    total = _total(look_up(halved(powers, 12), distances), 2**19, node.shape(0)[-1])
    to = np.array(np.iinfo(dtype).max, dtype)
    return rescale(look_up(exponents, distances), (1, 22), to, -logarithm(total), qnn.TO_NEAREST)


@converts("L2_NORMALIZATION")
def l2_normalization(node: Node) -> Any:
    if not node.is_quantized:
        x = node.array(0)
        return x / np.maximum(node.wrap(node.emit(nn.SqrtOp((x * x).sum(-1).value))), 1e-6)
    if node.dtype(0).itemsize == 2:
        raise UnsupportedError("int16 is not supported")
    x = steps(node, 0)
    digits, shift = inverse_square_root((x * x).sum(-1))
    if node.dtype(0) == np.uint8:
        return rescale(x * 128, (digits, shift), np.array(128, np.uint8))
    return rescale(x, (digits, shift - 7), np.zeros((), np.int8))


@converts("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(node: Node) -> Any:
    x, shape, radius = node.wrap(node.floats(0)), node.shape(0), node.option("radius")
    squares = (x * x).reshape(1, 1, -1, shape[check_axis(-1, shape)]).value
    window = nn.Window((1, 2 * radius + 1), padding=(0, radius, 0, radius))
    means = node.wrap(node.emit(nn.AvgPool2DOp(squares, window, count_padding=True)))
    base = means.reshape(*shape) * (node.option("alpha") * (2 * radius + 1)) + node.option("bias")
    return x * node.wrap(node.binary(nn.PowerOp, base.value, -node.option("beta")))
