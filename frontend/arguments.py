"""Checking and converting the plain Python values that the builder is given."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qnnc.artifact.sizes import Size, symbol
from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import BOOL, FLOAT32, TENSOR_DTYPES, Array, DType, Shape
from qnnc.errors import ModelError

Ints = int | Sequence[int]
Sizes = Sequence[int | str | None]
"""A string is the name of a symbolic size."""


def to_dtype(dtype: DTypeLike) -> DType:
    try:
        native = np.dtype(dtype).newbyteorder("=")
        if native in TENSOR_DTYPES:
            return native
    except TypeError:
        pass
    raise ModelError(f"dtype must be one of {', '.join(map(str, TENSOR_DTYPES))}, not {dtype}")


def to_array(role: str, values: ArrayLike, dtype: DTypeLike | None) -> Array:
    """Floats are rounded to float32. Integers must fit `dtype`: they never wrap."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise ModelError(f"{role} must be a rectangular array") from None
    if array.dtype.kind not in "biuf":
        raise ModelError(f"{role} must hold numbers, not {array.dtype}")
    if dtype is None:
        dtype = FLOAT32 if array.dtype.kind == "f" else array.dtype
    dtype = to_dtype(dtype)
    if array.dtype == BOOL != dtype:
        raise ModelError(f"{role} must hold numbers, not {array.dtype}")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    if dtype.kind != "f" and (converted != array).any():
        raise ModelError(f"{role} must fit {dtype}, but holds {array[converted != array][0]}")
    return converted


def to_ints(role: str, values: Ints, repeat: int = 1) -> Shape:
    """A lone integer stands for `repeat` equal ones."""
    array = to_array(role, values, np.int64)
    if array.ndim > 1:
        raise ModelError(f"{role} must be a flat sequence of integers, not of shape {array.shape}")
    return tuple(array.tolist()) if array.ndim else (int(array),) * repeat


def to_sizes(input: str, sizes: Sizes) -> tuple[int | None, ...]:
    def to_size(size: Any) -> int | None:
        if size is None or isinstance(size, Size):
            return size
        return symbol(size) if isinstance(size, str) else to_int(f"a size of {input!r}", size)

    if isinstance(sizes, str) or not np.iterable(sizes):
        return to_ints(f"the shape of {input!r}", cast(int, sizes))
    return tuple(map(to_size, sizes))


def to_int(role: str, value: Ints) -> int:
    array = to_array(role, value, np.int64)
    if array.size != 1:
        raise ModelError(f"{role} must be one integer, not {value}")
    return array.item()


def to_float(role: str, value: float) -> float:
    array = to_array(role, value, FLOAT32)
    if array.size != 1 or not np.isfinite(array).all():
        raise ModelError(f"{role} must be one finite number, not {value}")
    return array.item()


def to_rounding(role: str, rounding: str) -> str:
    if rounding not in qnn.ROUNDINGS:
        raise ModelError(f"{role} must be one of {', '.join(qnn.ROUNDINGS)}, not {rounding!r}")
    return rounding


def to_layout(role: str, layout: str, axes: str) -> str:
    """A layout names each of the `axes` by its letter, outermost first."""
    if not isinstance(layout, str) or sorted(layout) != sorted(axes):
        raise ModelError(f"the layout of {role} must be a permutation of {axes}, not {layout!r}")
    return layout


def to_window(
    kernel: Ints, strides: Ints, dilations: Ints, padding: Ints, ceil_mode: bool = False
) -> nn.Window:
    sides = to_ints("padding", padding, 4)
    return nn.Window(
        to_ints("kernel", kernel, 2),
        to_ints("strides", strides, 2),
        to_ints("dilations", dilations, 2),
        sides * 2 if len(sides) == 2 else sides,
        ceil_mode,
    )
