"""The calibration methods: each chooses the range that a distribution is clipped to."""

from collections.abc import Callable

import numpy as np

from qnnc.dialects.tensors import Array
from qnnc.quantization.options import Options
from qnnc.quantization.parameters import Grid
from qnnc.quantization.statistics import Distribution

Range = tuple[float, float]

_SHARES = np.geomspace(1, 1 / 64, 145)
"""The candidates for an end of the range, as shares of the extreme value."""
_KL_BINS_PER_STEP = 8


def choose_range(values: Distribution, options: Options) -> Range:
    low, high = min(values.low, 0), max(values.high, 0)
    grid = Grid.for_activations(options)
    if options.method == "minmax" or not values.without_zeros().counts.any():
        return low, high
    if options.method == "percentile":
        share = options.percentile / 100
        clipped = min(values.quantile(1 - share), 0), max(values.quantile(share), 0)
        # In a sparse tensor both percentiles are 0, and what matters lies beyond them.
        return clipped if grid.step(*clipped) > 1e-6 * grid.step(low, high) else (low, high)
    loss = _squared_error if options.method == "mse" else _divergence
    # 0 is always exact, so however often it occurs it must not sway the choice.
    return _minimize(loss, values.without_zeros(), grid)


def _minimize(
    loss: Callable[[Distribution, Grid, float, float], float], values: Distribution, grid: Grid
) -> Range:
    low, high = min(values.low, 0), max(values.high, 0)

    def best(candidates: list[Range]) -> Range:
        return min(dict.fromkeys(candidates), key=lambda ends: loss(values, grid, *ends))

    limits = max(-low, high) * _SHARES
    chosen = best([(max(low, -limit), min(high, limit)) for limit in limits])
    if grid.is_symmetric:
        return chosen
    chosen = best([chosen, *((low * share, chosen[1]) for share in _SHARES)])
    return best([chosen, *((chosen[0], high * share) for share in _SHARES)])


def _covered(grid: Grid, low: float, high: float) -> tuple[float, float, float]:
    """The ends and the step of the grid that a range gets."""
    parameters, limits = grid.fit(low, high), np.iinfo(grid.dtype)
    step, zero_point = float(parameters.scale), int(parameters.zero_point)
    return (limits.min - zero_point) * step, (limits.max - zero_point) * step, step


def _squared_error(values: Distribution, grid: Grid, low: float, high: float) -> float:
    low, high, step = _covered(grid, low, high)
    centres = (values.edges[:-1] + values.edges[1:]) / 2
    clipping = (centres - np.clip(centres, low, high)) ** 2
    rounding = np.minimum(centres**2, step**2 / 12)
    return float(values.counts @ np.maximum(clipping, rounding))


def _divergence(values: Distribution, grid: Grid, low: float, high: float) -> float:
    """Kullback-Leibler, between the clipped values and what 256 levels keep of those in range."""
    low, high, step = _covered(grid, low, high)
    edges = np.linspace(low - step / 2, high + step / 2, 256 * _KL_BINS_PER_STEP + 1)
    counts = values.rebinned(np.concatenate([[-np.inf], edges, [np.inf]]))
    inside = counts[1:-1].reshape(256, -1)
    clipped = inside.copy()
    clipped[0, 0] += counts[0]
    clipped[-1, -1] += counts[-1]
    occupied = clipped > 0
    shared = inside.sum(axis=1) / np.maximum(occupied.sum(axis=1), 1)
    kept: Array = np.broadcast_to(shared[:, None], inside.shape)[occupied]
    # Both are shares of all the values, so that clipping nearly everything cannot look exact.
    p, q = clipped[occupied] / counts.sum(), np.maximum(kept / counts.sum(), 1e-12)
    return float(p @ np.log(p / q))
