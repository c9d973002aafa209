"""Choosing the next token from its logits."""

from math import inf
from numbers import Integral, Real

import numpy as np
from numpy.typing import NDArray

from qnnc.errors import InputError, ModelError


def check_count(name: str, count: object, least: int) -> None:
    if not isinstance(count, Integral) or int(count) < least:
        raise InputError(f"{name} must be an integer of at least {least}, not {count!r}")


class Sampler:
    """Greedy at a temperature of 0. Among equal logits, the lower token ranks first."""

    def __init__(self, temperature: float, top_k: int | None, top_p: float, seed: int) -> None:
        if not isinstance(temperature, Real) or not 0 <= temperature < inf:
            raise InputError(f"temperature must be a number of at least 0, not {temperature!r}")
        if not isinstance(top_p, Real) or not 0 < top_p <= 1:
            raise InputError(f"top_p must be above 0 and at most 1, not {top_p!r}")
        if top_k is not None:
            check_count("top_k", top_k, 1)
        check_count("seed", seed, 0)
        self._temperature, self._top_k, self._top_p = temperature, top_k, top_p
        self._random = np.random.Generator(np.random.PCG64(seed))

    def choose(self, logits: NDArray[np.float32]) -> int:
        best = int(logits.argmax())
        if not np.isfinite(logits[best]):
            raise ModelError(f"the model gave a logit of {logits[best]}")
        if not self._temperature:
            return best
        # Sorting the tokens too would take as long as a small model's step.
        ranked = np.sort(logits)[::-1][: self._top_k]
        with np.errstate(over="ignore"):
            below = (ranked.astype(np.float64) - ranked[0]) / self._temperature
        totals = np.exp(below).cumsum()
        kept = totals[: totals.searchsorted(self._top_p * totals[-1]) + 1]
        rank = kept.searchsorted(self._random.random() * kept[-1])
        equals = np.flatnonzero(logits == ranked[rank])
        return int(equals[rank - np.count_nonzero(logits > ranked[rank])])
