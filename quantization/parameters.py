"""From a range of real values to a scale and a zero point."""

from dataclasses import dataclass

import numpy as np

from qnnc.dialects.tensors import Array
from qnnc.quantization.options import Options

_SMALLEST_SCALE = 2.0**-40
"""The product of two scales, divided by a third, must stay a normal float32."""
_DEAD_RANGE = 1.0
"""For a tensor that was 0 throughout."""


@dataclass(frozen=True)
class Parameters:
    scale: Array
    zero_point: Array


@dataclass(frozen=True)
class Grid:
    """The kind of integers that a tensor is rounded to."""

    dtype: str
    is_symmetric: bool
    is_power_of_two: bool

    @staticmethod
    def for_activations(options: Options) -> "Grid":
        return Grid(options.activation_type, options.symmetric_activations, options.power_of_two)

    @staticmethod
    def for_weights(options: Options) -> "Grid":
        return Grid(options.weight_type, options.symmetric_weights, options.power_of_two)

    def step(self, low: Array | float, high: Array | float) -> Array:
        """The least that covers each range, and 0."""
        below, above = -np.minimum(low, 0, dtype=np.float64), np.maximum(high, 0, dtype=np.float64)
        return np.maximum(below, above) / 127 if self.is_symmetric else (below + above) / 255

    def fit(
        self, low: Array | float, high: Array | float, least_scale: Array | float = 0
    ) -> Parameters:
        step = self.step(low, high)
        # A dead channel borrows the scale of the live ones, which suits whatever it is added to.
        is_live = step >= _SMALLEST_SCALE
        spare = np.median(step[is_live]) if is_live.any() else _DEAD_RANGE / 127
        scale = np.maximum(np.where(is_live, step, spare), least_scale)
        if self.is_power_of_two:
            scale = 2 ** np.ceil(np.log2(scale))
        scale = np.asarray(scale, np.float32)
        offset = 128 if self.is_symmetric else np.clip(np.rint(-np.minimum(low, 0) / scale), 0, 255)
        zero_point = np.broadcast_to(np.iinfo(self.dtype).min + offset, scale.shape)
        return Parameters(scale, zero_point.astype(self.dtype))
