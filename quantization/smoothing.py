"""Moving an activation's outliers into the weights: `x W = (x f) (W / f)`, channel by channel."""

from collections.abc import Sequence

import numpy as np

from qnnc.dialects.tensors import Array
from qnnc.quantization.layers import Layer
from qnnc.quantization.options import Options
from qnnc.quantization.parameters import Grid
from qnnc.quantization.statistics import TensorStatistics

_STRENGTHS = (0.25, 0.5, 0.75)
"""At 1 each channel would just fit what calibration saw, and have no room for other data."""
_WORTHWHILE = 0.5
"""The share of the noise that may remain, for smoothing to be worth a multiplication."""


class _Noise:
    """Predicts the noise that rounding adds to a layer's output, relative to its signal."""

    def __init__(self, layer: Layer, inputs: TensorStatistics, options: Options) -> None:
        blocks = layer.blocks
        self.peaks = abs(blocks).max(axis=3)
        self._taps, self._inputs, self._options = blocks.shape[3], inputs, options
        self._energies = _energies(blocks)
        self._signal = float(self._energies @ (inputs.variance + inputs.mean**2)) or 1.0

    def __call__(self, factors: Array) -> float:
        inputs, groups = self._inputs, len(self.peaks)
        low, high = (inputs.low * factors).min(), (inputs.high * factors).max()
        step = Grid.for_activations(self._options).step(low, high)
        from_inputs = step**2 * (self._energies * inputs.nonzero_share / factors**2).sum()

        steps = (self.peaks / factors.reshape(groups, 1, -1)).max(axis=2).astype(np.float64) / 127
        if not self._options.per_channel:
            steps[:] = steps.max()
        powers = (inputs.variance * factors**2).reshape(groups, -1).sum(axis=1)
        from_weights = self._taps * (steps**2).sum(axis=1) @ powers
        return float(from_inputs + from_weights) / self._signal


def smoothing_factors(
    layers: Sequence[Layer], inputs: TensorStatistics, options: Options
) -> Array | None:
    """What to multiply each channel of the layers' shared input by, if that is worthwhile."""
    noises = [_Noise(layer, inputs, options) for layer in layers]
    activations = _relative(inputs.usual_peak)
    weights = _relative(np.max([noise.peaks.max(axis=1).ravel() for noise in noises], axis=0))

    def total(factors: Array) -> float:
        return sum(noise(factors) for noise in noises)

    candidates = [
        (weights**power / activations**strength).astype(np.float32)
        for strength in _STRENGTHS
        for power in (0, 1 - strength)
    ]
    best = min(candidates, key=total)
    return best if total(best) < _WORTHWHILE * total(np.ones_like(best)) else None


def _relative(peaks: Array) -> Array:
    """To the typical channel, and at least 1: one that was quiet so far may not stay so."""
    if not peaks.any():
        return np.ones_like(peaks)
    return np.maximum(peaks / np.median(peaks[peaks > 0]), 1)


def importance(layers: Sequence[Layer], factors: Array) -> Array:
    """How much an error in each smoothed channel shows in the layers' outputs.

    An outlier that has been scaled down matters as much as before, so it must not be clipped.
    """
    energies = (_energies(layer.blocks) for layer in layers)
    shares = [each / (each.mean() or 1) for each in energies]
    return (np.sum(shares, axis=0) + 1e-6) / factors**2


def _energies(blocks: Array) -> Array:
    """The sum of the squared weights that each input channel meets."""
    return np.einsum("goit,goit->gi", blocks, blocks, dtype=np.float64).ravel()
