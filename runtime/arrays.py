"""From whatever a caller holds to the NumPy arrays that a model takes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    """A view of a contiguous array."""
    return array.reshape(-1).view(np.uint8)
