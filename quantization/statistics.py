"""What is remembered of a tensor's values. Its size does not depend on how many were seen."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from qnnc.dialects.tensors import Array
from qnnc.errors import InputError

_OCTAVES = 24
"""Below the largest magnitude. Anything smaller counts as 0."""
_MANTISSA_BITS = 23
_COUNTERS = 2**18
"""For one tensor, unless it has so many channels that each would get under 8 bins an octave."""


@dataclass(frozen=True)
class Distribution:
    """A histogram with ascending edges. Values lie evenly in a bin, which may have no width."""

    edges: Array
    counts: Array

    @property
    def low(self) -> float:
        return float(self.edges[0])

    @property
    def high(self) -> float:
        return float(self.edges[-1])

    def quantile(self, share: float) -> float:
        totals = np.cumsum(self.counts)
        wanted = share * totals[-1]
        index = int(np.searchsorted(totals, wanted))
        excess = (totals[index] - wanted) / max(self.counts[index], 1)
        return float(self.edges[index + 1] - excess * (self.edges[index + 1] - self.edges[index]))

    def rebinned(self, edges: Array) -> Array:
        """The counts between other edges. The outermost bins take what lies beyond them."""
        totals = np.concatenate([[0], np.cumsum(self.counts)])
        return np.diff([0, *np.interp(edges[1:-1], self.edges, totals), totals[-1]])

    def at_least(self, floor: float) -> "Distribution":
        return Distribution(np.maximum(self.edges, floor), self.counts)

    def without_zeros(self) -> "Distribution":
        holds_zero = (self.edges[:-1] <= 0) & (self.edges[1:] >= 0)
        return Distribution(self.edges, np.where(holds_zero, 0, self.counts))


class TensorStatistics:
    """Extremes, moments and a histogram for each channel.

    A value's bin is the leading bits of its float32 form. So bins need no range in advance,
    histograms add up exactly, and a channel can be rescaled afterwards.
    """

    def __init__(self, channels: int) -> None:
        self.count = 0
        """Of the values in each channel."""
        self.low, self.high = np.full(channels, np.inf), np.full(channels, -np.inf)
        self._sums, self._squares = np.zeros(channels), np.zeros(channels)
        self._peaks, self._additions = np.zeros(channels), 0
        self._bits = int(np.clip(np.log2(_COUNTERS / (2 * _OCTAVES * channels)), 3, 7))
        self._first_octave = 0
        self._bins = np.zeros((channels, 2, _OCTAVES << self._bits), np.int64)
        """By channel, sign and magnitude."""

    @property
    def mean(self) -> Array:
        return self._sums / self.count

    @property
    def variance(self) -> Array:
        return np.maximum(self._squares / self.count - self.mean**2, 0)

    @property
    def usual_peak(self) -> Array:
        """The largest magnitude in one sample, on average."""
        return self._peaks / self._additions

    @property
    def nonzero_share(self) -> Array:
        return 1 - self._bins[:, :, 0].sum(axis=1) / self.count

    def add(self, values: Array, axis: int | None = None) -> None:
        """`values` are finite, and have their channels along `axis`."""
        channels = len(self.low)
        inner = 1 if axis is None else int(np.prod(values.shape[axis:][1:]))
        values = np.ascontiguousarray(values, np.float32).reshape(-1, channels, inner)
        self.count += values.size // channels
        low, high = values.min(axis=(0, 2)), values.max(axis=(0, 2))
        self.low, self.high = np.minimum(self.low, low), np.maximum(self.high, high)
        self._peaks += np.maximum(-low, high)
        self._additions += 1
        self._sums += values.sum(axis=(0, 2), dtype=np.float64)
        self._squares += np.einsum("ocp,ocp->c", values, values, dtype=np.float64)
        self._cover(max(-self.low.min(), self.high.max()))
        places = self._places(values)
        places += (np.arange(channels, dtype=np.int32) * self._bins[0].size)[:, None]
        np.add.at(self._bins.reshape(-1), places.ravel(), 1)

    def merge(self, other: "TensorStatistics") -> "TensorStatistics":
        """The statistics of both sets of values."""
        merged, other = deepcopy(self), deepcopy(other)
        merged.low, merged.high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        for each in (merged, other):
            each._cover(max(-merged.low.min(), merged.high.max(), 0))  # both may be empty
        merged.count += other.count
        merged._peaks += other._peaks
        merged._additions += other._additions
        merged._sums += other._sums
        merged._squares += other._squares
        merged._bins += other._bins
        return merged

    def distribution(
        self, factors: Array | None = None, weights: Array | None = None
    ) -> Distribution:
        """Of all the channels. Each is multiplied by its factor, and then counted by its weight."""
        if factors is None:
            return self._pooled(self._bins.sum(axis=0), self.low.min(), self.high.max())
        weights = np.ones_like(factors) if weights is None else weights
        channel, sign, index = np.nonzero(self._bins)
        edges = self._magnitudes()
        centres = np.where(index, (edges[index] + edges[index + 1]) / 2, 0) * (1 - 2 * sign)
        centres = np.clip(centres, self.low[channel], self.high[channel]) * factors[channel]
        low, high = (self.low * factors).min(), (self.high * factors).max()
        scaled = TensorStatistics(len(self.low))
        scaled._cover(max(-low, high))
        places = scaled._places(centres.astype(np.float32))
        counts = np.bincount(
            places, self._bins[channel, sign, index] * weights[channel], self._bins[0].size
        )
        return scaled._pooled(counts.reshape(2, -1), low, high)

    def _pooled(self, counts: Array, low: float, high: float) -> Distribution:
        magnitudes = self._magnitudes()[1:]
        edges = np.concatenate([-magnitudes[::-1], magnitudes])
        counts = np.concatenate([counts[1, :0:-1], [counts[:, 0].sum()], counts[0, 1:]])
        first, last = np.flatnonzero(counts)[[0, -1]]
        edges = np.clip(edges[first : last + 2], low, high)
        edges[[0, -1]] = low, high
        return Distribution(edges, counts[first : last + 1].astype(np.float64))

    def _magnitudes(self) -> Array:
        """The edges of the bins."""
        keys = np.arange(self._bins.shape[2] + 1) + (self._first_octave << self._bits)
        return (keys << (_MANTISSA_BITS - self._bits)).astype(np.int32).view(np.float32).astype("d")

    def _places(self, values: Array) -> Array:
        """Of float32 values among the bins of one channel."""
        places = (values.view(np.int32) & 0x7FFFFFFF) >> (_MANTISSA_BITS - self._bits)
        places -= self._first_octave << self._bits
        np.clip(places, 0, self._bins.shape[2] - 1, out=places)
        places += (values < 0) * np.int32(self._bins.shape[2])
        return places

    def _cover(self, magnitude: float) -> None:
        """Slide the octaves up until they hold `magnitude`."""
        exponent = min(
            int(np.float32(magnitude).view(np.int32) & 0x7FFFFFFF) >> _MANTISSA_BITS, 253
        )
        if (octaves := exponent + 1 - _OCTAVES - self._first_octave) > 0:
            shift = octaves << self._bits
            kept = self._bins[:, :, shift + 1 :].copy()
            self._bins[:, :, 0] = self._bins[:, :, : shift + 1].sum(axis=2)
            self._bins[:, :, 1:] = 0
            self._bins[:, :, 1 : 1 + kept.shape[2]] = kept
            self._first_octave += octaves


@dataclass(frozen=True)
class Statistics:
    """What calibration learnt about a model. It can be pickled, to merge it in another process."""

    tensors: Mapping[str, TensorStatistics]
    samples: int
    fingerprint: str
    """Of the model, and of the tensors that were watched."""

    def merge(self, other: "Statistics") -> "Statistics":
        """The statistics of both shards of the data."""
        other.require(self.fingerprint)
        tensors = {name: each.merge(other.tensors[name]) for name, each in self.tensors.items()}
        return Statistics(tensors, self.samples + other.samples, self.fingerprint)

    def require(self, fingerprint: str) -> None:
        if fingerprint != self.fingerprint:
            raise InputError(
                "the statistics were gathered for another model, or with other layers skipped"
            )
