"""Outputs with an axis whose size only the data decides.

The code fills them at their largest size, and gives their true shapes in one more output.
"""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

TRUE_SHAPES = "qnnc.true_shapes"
"""The name of that output."""
AT_MOST = "<= "
"""What such a size starts with in a `TensorSpec`. Its bound follows."""


def trimmed(outputs: Sequence[NDArray[Any]], true_shapes: NDArray[Any]) -> list[NDArray[Any]]:
    """A smaller array is a copy, so that keeping it does not keep the padding alive."""
    sizes = iter(true_shapes.tolist())
    shapes = [tuple(next(sizes) for _ in output.shape) for output in outputs]
    return [
        output if shape == output.shape else output[tuple(map(slice, shape))].copy()
        for output, shape in zip(outputs, shapes, strict=True)
    ]
