"""Normalizations, as reductions and arithmetic."""

from typing import NamedTuple

from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.base import check_axis
from qnnc.dialects.tensors import FLOAT32, Shape, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.float64_functions import apply
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.node import Node, Result, converts
from qnnc.frontend.onnx.ops.reductions import length, mean_over, sum_of_magnitudes


class Standardized(NamedTuple):
    values: SSAValue
    mean: SSAValue
    inverse_deviation: SSAValue


def inverse_rms(node: Node, input: SSAValue, axes: Shape, epsilon: float) -> SSAValue:
    mean_square = mean_over(node, node.mul(input, input), axes)
    return apply(node, nn.RsqrtOp, node.add(mean_square, node.real("epsilon", epsilon)))


def standardize(node: Node, input: SSAValue, axes: Shape, epsilon: float = 1e-5) -> Standardized:
    """`epsilon` is the default for the attribute of that name."""
    mean = mean_over(node, input, axes)
    centred = node.subtract(input, mean)
    inverse_deviation = inverse_rms(node, centred, axes, epsilon)
    return Standardized(node.mul(centred, inverse_deviation), mean, inverse_deviation)


def _trailing_axes(node: Node) -> Shape:
    shape = node.shape(0)
    return tuple(range(check_axis(node.integer("axis", -1), shape), len(shape)))


@converts("LayerNormalization")
def layer_normalization(node: Node) -> list[Result]:
    values, *statistics = standardize(node, node.reals(0), _trailing_axes(node))
    result = node.mul(values, node.input(1))
    if node.has_input(2):
        result = node.add(result, node.input(2))
    return [result, *(Tensor(each, FLOAT32) for each in statistics)]


# ONNX Runtime's optimizer writes the second name, in the standard domain.
@converts("RMSNormalization", "SimplifiedLayerNormalization")
def rms_normalization(node: Node) -> Tensor:
    input = node.reals(0)
    values = node.mul(input, inverse_rms(node, input, _trailing_axes(node), 1e-5))
    return Tensor(node.mul(values, node.input(1)), node.tensor(1).stated)


def _by_channel(node: Node, vector: SSAValue, like: SSAValue) -> SSAValue:
    shape = shape_of(like)
    channels = shape[1] if len(shape) > 1 else 1
    if shape_of(vector) != (channels,):
        raise ModelError(f"expected a vector of {channels}, not shape {shape_of(vector)}")
    return node.reshape(vector, (channels, *[1] * (len(shape) - 2)))


def _scale_and_shift(node: Node, values: SSAValue, scale: SSAValue, shift: SSAValue) -> SSAValue:
    scaled = node.mul(values, _by_channel(node, scale, values))
    return node.add(scaled, _by_channel(node, shift, values))


def _normalize_by_batch(
    node: Node, input: SSAValue, scale: SSAValue, shift: SSAValue
) -> list[Result]:
    """The result, and the running mean and variance after this batch."""
    axes, momentum = (0, *range(2, len(shape_of(input)))), node.real("momentum", 0.9)
    values, mean, _ = standardize(node, input, axes)
    centred = node.subtract(input, mean)
    variance = mean_over(node, node.mul(centred, centred), axes)

    def running(index: int, current: SSAValue) -> Tensor:
        step = node.mul(node.reshape(current, node.shape(index)), 1 - momentum)
        total = node.add(node.mul(node.input(index), momentum), step)
        return Tensor(total, node.tensor(index).stated)

    return [_scale_and_shift(node, values, scale, shift), running(3, mean), running(4, variance)]


@converts("BatchNormalization")
def batch_normalization(node: Node) -> list[Result]:
    input, scale, shift, mean, variance = (node.reals(index) for index in range(5))
    if node.integer("training_mode", 0):
        return _normalize_by_batch(node, input, scale, shift)
    if node.has_output(1):
        raise UnsupportedError("training needs opset 14 or later, and training_mode")
    deviation = apply(node, nn.SqrtOp, node.add(variance, node.real("epsilon", 1e-5)))
    factor = node.divide(scale, deviation)
    return [_scale_and_shift(node, input, factor, node.subtract(shift, node.mul(mean, factor)))]


@converts("InstanceNormalization", "GroupNormalization")
def group_normalization(node: Node) -> SSAValue:
    input, shape = node.reals(0), node.shape(0)
    channels = shape[check_axis(1, shape)]
    is_grouped = node.op_type == "GroupNormalization"
    groups = node.integer("num_groups") if is_grouped else channels
    if groups < 1 or channels % groups:
        raise ModelError(f"num_groups must divide the {channels} channels, but is {groups}")
    values = standardize(node, node.reshape(input, (shape[0], groups, -1)), (2,)).values
    if node.opset >= 21 or not is_grouped:  # earlier, a whole group shared its scale and shift
        values = node.reshape(values, shape)
    return node.reshape(_scale_and_shift(node, values, node.input(1), node.input(2)), shape)


@converts("LpNormalization")
def lp_normalization(node: Node) -> SSAValue:
    input, order = node.reals(0), node.integer("p", 2)
    if order not in (1, 2):
        raise ModelError(f"p must be 1 or 2, not {order}")
    norm = (sum_of_magnitudes if order == 1 else length)(node, input, (node.integer("axis", -1),))
    return node.select(node.equal(norm, 0), 0, node.divide(input, norm))


@converts("LRN")
def local_response_normalization(node: Node) -> SSAValue:
    input, shape, size = node.floats(0), node.shape(0), node.integer("size")
    squares = node.reshape(node.mul(input, input), (shape[0], 1, shape[check_axis(1, shape)], -1))
    across_channels = nn.Window((size, 1), padding=((size - 1) // 2, 0, size // 2, 0))
    mean = node.emit(nn.AvgPool2DOp(squares, across_channels, count_padding=True))
    base = node.add(node.mul(mean, node.real("alpha", 1e-4)), node.real("bias", 1.0))
    factor = node.binary(nn.PowerOp, base, -node.real("beta", 0.75))
    return node.mul(input, node.reshape(factor, shape))
