"""How far two computations of one float op may differ. See docs/arithmetic.md."""

import numpy as np

from qnnc.dialects.tensors import Array

FLOAT_TOLERANCE = 1e-5
"""As a share of the largest magnitude that is not masked."""
_MASKED = 1e30


def differing(actual: Array, expected: Array, tolerance: float = 0) -> Array:
    """Where the arrays differ. The tolerance is for floats, and a NaN equals a NaN."""
    if expected.dtype.kind != "f":
        return np.asarray(actual != expected)
    share = tolerance and max(tolerance, np.finfo(expected.dtype).eps)
    magnitudes = np.asarray(abs(expected.astype(np.float64)))
    largest = magnitudes[magnitudes < _MASKED].max(initial=0)
    bounds = share * np.fmax(np.where(np.isinf(magnitudes), 0, magnitudes), largest)
    with np.errstate(invalid="ignore"):
        is_close = abs(actual.astype(np.float64) - expected) <= bounds
    return ~np.asarray(is_close | (actual == expected) | (np.isnan(actual) & np.isnan(expected)))
