"""Rounding a layer's weights and bias."""

from dataclasses import dataclass

import numpy as np

from qnnc.dialects.tensors import Array
from qnnc.quantization.layers import Layer
from qnnc.quantization.options import Options
from qnnc.quantization.parameters import Grid, Parameters

_LARGEST_BIAS = 2**29
"""In steps. With the correction and the sum of products, it must still fit 32 bits."""


@dataclass(frozen=True)
class RoundedLayer:
    weights: Array
    parameters: Parameters
    sum_scale: Array
    """Of the sums of products: a scalar, or one for each output channel."""
    correction: Array | None
    """What cancels the mean error of each output channel."""


def round_layer(
    layer: Layer, input_scale: Array, factors: Array | None, means: Array | None, options: Options
) -> RoundedLayer:
    """The layer's input has been multiplied by `factors`. Before that, its channels had `means`."""
    blocks, grid = layer.blocks, Grid.for_weights(options)
    if factors is not None:
        blocks = blocks / factors.reshape(layer.groups, 1, -1, 1)
        means = None if means is None else means * factors

    # The groups of a transposed convolution share the axis that has the scales.
    shared = (0, 1) if not options.per_channel else (0,) if layer.weight_axis else ()
    axes = (*shared, 2, 3)
    # A nearly dead channel has tiny weights, in whose steps its bias would overflow.
    bias = np.zeros(blocks.shape[:2]) if (own := layer.bias) is None else abs(own).astype("d")
    least = bias.reshape(*blocks.shape[:2], 1, 1) / (float(input_scale) * _LARGEST_BIAS)
    fitted = grid.fit(
        blocks.min(axes, keepdims=True),
        blocks.max(axes, keepdims=True),
        least.max(axes, keepdims=True),
    )

    limits = np.iinfo(grid.dtype)
    zero_point = fitted.zero_point.astype(np.float32)
    steps = _round_kernels(blocks / fitted.scale)
    stored = np.clip(steps + zero_point, limits.min + grid.is_symmetric, limits.max)
    errors = (stored - zero_point) * fitted.scale - blocks

    shape = (-1,) if options.per_channel else ()
    sum_scale = input_scale * fitted.scale
    if options.per_channel:
        sum_scale = np.broadcast_to(sum_scale, (*blocks.shape[:2], 1, 1))
    return RoundedLayer(
        layer.from_blocks(stored).astype(grid.dtype),
        Parameters(fitted.scale.reshape(shape), fitted.zero_point.reshape(shape)),
        sum_scale.reshape(shape),
        None if means is None else -layer.response(errors, means),
    )


def _round_kernels(steps: Array) -> Array:
    """Round so that the errors along the last axis add up to at most half a step.

    Neighbouring pixels are alike, so those errors then nearly cancel in the output. The weights
    that are rounded the other way are those closest to a tie.
    """
    rounded = np.rint(steps)
    if steps.shape[-1] == 1:
        return rounded
    errors = rounded - steps
    excess = np.rint(errors.sum(axis=-1, keepdims=True))
    direction = np.sign(excess)
    ranks = np.argsort(-direction * errors, axis=-1, kind="stable").argsort(axis=-1)
    return rounded - direction * (ranks < abs(excess))


def round_tensor(values: Array, options: Options) -> tuple[Array, Parameters]:
    """A constant operand that has no channels, such as the left one of a MatMul."""
    grid = Grid.for_weights(options)
    fitted, limits = grid.fit(values.min(), values.max()), np.iinfo(grid.dtype)
    stored = np.clip(np.rint(values / fitted.scale) + fitted.zero_point, limits.min, limits.max)
    return stored.astype(grid.dtype), fitted
