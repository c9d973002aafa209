"""ScatterND with constant indices, as exporters write an assignment to a slice."""

from math import prod

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import Array, Shape
from qnnc.errors import ModelError
from qnnc.frontend.emit.exact_remainder import floored_remainder
from qnnc.frontend.emit.lazy_constants import Value, is_empty
from qnnc.frontend.onnx.node import Node, converts

_COMBINATIONS = {
    "add": nn.AddOp,
    "mul": nn.MulOp,
    "max": nn.MaximumOp,
    "min": nn.MinimumOp,
    "mean": nn.AddOp,
}


def _places(indices: Array, sizes: Shape) -> Array:
    """Each tuple of indices as a position among the flattened `sizes`."""
    limits = np.array(sizes, np.int64)
    if indices.dtype.kind != "i" or ((indices < -limits) | (indices >= limits)).any():
        raise ModelError(f"its indices must be integers within the sizes {sizes}")
    strides = np.array([prod(sizes[axis + 1 :]) for axis in range(len(sizes))], np.int64)
    return np.ravel(indices % limits @ strides)


def _mean(node: Node, sums: SSAValue, counts: Array) -> SSAValue:
    divisors = node.materialize(counts.astype(node.dtype(0)))
    if node.dtype(0).kind != "f":  # it rounds down
        sums = node.subtract(sums, floored_remainder(node, sums, divisors))
    return node.divide(sums, divisors)


@converts("ScatterND", constants=[1])
def scatter_nd(node: Node) -> Value:
    shape, indices = node.shape(0), node.constant(1, "indices")
    depth = indices.shape[-1] if indices.ndim else len(shape) + 1
    if depth > len(shape) or node.shape(2) != indices.shape[:-1] + shape[depth:]:
        raise ModelError(f"indices {indices.shape} and updates {node.shape(2)} do not fit {shape}")
    reduction = node.choice("reduction", "none", *_COMBINATIONS)
    if is_empty(node.value(2)):
        return node.value(0)
    indexed = tuple(map(int, shape[:depth]))
    places, rows, width = _places(indices, indexed), prod(indexed), prod(shape[depth:])
    result = node.reshape(node.input(0), (rows, width))
    updates = node.reshape(node.input(2), (len(places), width))
    # Each pass applies the first update that is left for each place.
    pending = np.arange(len(places))
    while pending.size:
        reached, first = np.unique(places[pending], return_index=True)
        node.allowance.check([rows], 4)
        source = np.full(rows, -1, np.int32)
        source[reached], pending = pending[first], np.delete(pending, first)
        update = node.gather(updates, source, 0)
        if reduction != "none":
            update = node.binary(_COMBINATIONS[reduction], result, update)
        result = node.select(source[:, None] >= 0, update, result)
    if reduction == "mean":
        result = _mean(node, result, np.bincount(places, minlength=rows)[:, None] + 1)
    return node.reshape(result, shape)
