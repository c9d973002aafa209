"""The buffers in which a stream's caches grow. A cache is a view of the tokens that one holds.

A GPU's buffers and views stand in for arrays here, and pass through the host only when they grow.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact.sizes import MAX_SIZE
from qnnc.artifact.steering import TOKENS

_LEAST_CAPACITY = 64


def buffers_for(caches: Sequence[NDArray[Any]], least: int) -> list[NDArray[Any]] | None:
    """All of one capacity, of at least so many tokens. None if they would be too large.

    New ones have half as much to spare, so that all the copying is in proportion to the tokens.
    """
    buffers = [*map(_buffer_of, caches)]
    capacity, *others = {each.shape[TOKENS] for each in buffers}
    if capacity >= least and not others:
        return buffers
    least = max(least, *(each.shape[TOKENS] for each in caches))
    most = MAX_SIZE // max(prod(each.shape[:TOKENS]) * each.shape[-1] for each in caches)
    capacity = min(max(least * 3 // 2, _LEAST_CAPACITY), most)
    return [_moved(each, capacity) for each in caches] if least <= capacity else None


def tokens_in(buffer: NDArray[Any], count: int) -> NDArray[Any]:
    return buffer[:, :, :count]


def _buffer_of(cache: NDArray[Any]) -> NDArray[Any]:
    base: Any = cache.base
    return base if getattr(base, "ndim", None) == cache.ndim else cache


def _moved(cache: NDArray[Any], capacity: int) -> NDArray[Any]:
    batch, heads, count, width = cache.shape
    buffer = np.zeros((batch, heads, capacity, width), cache.dtype)
    tokens_in(buffer, count)[...] = cache
    return buffer
