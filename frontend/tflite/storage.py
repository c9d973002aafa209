"""The values of a constant tensor, however the file stores them."""

from math import prod

import numpy as np

from qnnc.artifact.limits import Allowance
from qnnc.dialects.base import check_rank_limit
from qnnc.dialects.tensors import BOOL, Array
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.lazy_constants import empty
from qnnc.frontend.tflite.graph import Sparsity, Tensor


def is_constant(tensor: Tensor) -> bool:
    has_values = tensor.data.size > 0 or tensor.sparsity is not None or 0 in tensor.shape
    return has_values and not tensor.is_variable


def stored_values(tensor: Tensor, allowance: Allowance) -> Array:
    shape, dtype, data = tensor.shape, tensor.dtype, tensor.data
    check_rank_limit(shape)
    if tensor.has_other_quantization:
        raise UnsupportedError(
            f"tensor {tensor.name!r} is quantized in blocks or in a way of its own, "
            "which is not supported"
        )
    if min(shape, default=1) < 1:
        return empty(shape, dtype)
    if tensor.type == "int4":  # the low half of a byte comes first
        signed = data.view(np.int8)
        values = np.stack([signed << 4 >> 4, signed >> 4], axis=1).ravel()
    else:
        values = data[: data.size - data.size % dtype.itemsize]
        values = values != 0 if dtype == BOOL else values.view(dtype)
    if tensor.sparsity is not None:
        allowance.spend(shape, dtype.itemsize)
        return _dense(tensor, tensor.sparsity, values)
    if values.size < prod(shape):
        raise ModelError(
            f"tensor {tensor.name!r} has shape {shape}, but only {data.size} bytes of {tensor.type}"
        )
    return values[: prod(shape)].reshape(shape)


def _dense(tensor: Tensor, sparsity: Sparsity, values: Array) -> Array:
    """The levels are the axes in their stored order, and then the axes within a block."""
    order, blocked_axes, levels = sparsity
    rank, damage = len(tensor.shape), ModelError(f"the sparse tensor {tensor.name!r} is damaged")
    axes = [*range(rank), *blocked_axes]
    if sorted(order) != [*range(len(axes))] or len(levels) != len(axes):
        raise damage
    if not all(0 <= axis < rank for axis in axes):
        raise damage

    coordinates = np.zeros((1, rank), np.int64)
    for place, (size, segments, indices) in zip(order, levels, strict=True):
        if segments is None or indices is None:
            if not 0 < len(coordinates) * size <= prod(tensor.shape):
                raise damage
            counts, indices = size, np.tile(np.arange(size), len(coordinates))
        else:
            counts = np.diff(segments.astype(np.int64))
            if (
                len(counts) != len(coordinates)
                or (counts < 0).any()
                or counts.sum() != indices.size
            ):
                raise damage
        coordinates = coordinates.repeat(counts, axis=0)
        coordinates[:, axes[place]] = coordinates[:, axes[place]] * size + indices

    if len(coordinates) > values.size or ((coordinates < 0) | (coordinates >= tensor.shape)).any():
        raise damage
    dense = np.zeros(tensor.shape, values.dtype)
    dense[tuple(coordinates.T)] = values[: len(coordinates)]
    return dense
