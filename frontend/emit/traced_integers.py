"""Following the elements of a short integer tensor back to where they come from.

An exporter builds a shape from sizes, numbers and perhaps one value that the data decides. Only
that one need wait for the run.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import cache
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import SizeNeeded, is_fixed
from qnnc.dialects import nn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.tensors import ACCUMULATORS, Array, constant_value, dtype_of, shape_of
from qnnc.reference.interpreter import meaning
from qnnc.transforms.size_arithmetic import BINARY, LONGEST, Movement, sizes_in


class Element:
    """One that only the run can tell."""

    def __init__(self, tensor: SSAValue, position: int) -> None:
        self.key = tensor, position


def trace(tensor: SSAValue, known: Mapping[Hashable, int]) -> list[int | Element]:
    """`known` has the sizes that some elements have become, by their keys."""

    @cache
    def elements(value: SSAValue) -> Array:
        if (sizes := sizes_in(value)) is not None:
            return sizes.astype(object)
        shape = shape_of(value)
        own = [known.get((value, n)) or Element(value, n) for n in range(prod(shape))]
        found = np.array(own, object).reshape(shape)
        if not isinstance(op := value.owner, TensorOp) or not all(map(_is_short, op.operands)):
            return found
        if isinstance(op, Movement) and "where" not in op.properties:
            return np.asarray(meaning(op, *map(elements, op.operands)), object)
        if isinstance(op, nn.GatherOp) and (indices := constant_value(op.indices)) is not None:
            return np.asarray(meaning(op, elements(op.input), indices), object)
        if isinstance(op, nn.CastOp) and {dtype_of(op.input), dtype_of(value)} <= {*ACCUMULATORS}:
            return elements(op.input)
        if (function := _select if isinstance(op, nn.SelectOp) else BINARY.get(type(op))) is None:
            return found
        steps = np.broadcast(found, *map(elements, op.operands))
        return np.array([_applied(function, *each) for each in steps], object).reshape(shape)

    return elements(tensor).ravel().tolist()


def _is_short(value: SSAValue) -> bool:
    shape = shape_of(value)
    return dtype_of(value).kind in "ib" and is_fixed(*shape) and prod(shape) <= LONGEST


def _select(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return chosen if condition else otherwise


def _applied(function: Callable[..., Any], otherwise: Any, *operands: Any) -> Any:
    if any(isinstance(each, Element) for each in operands[: 1 if function is _select else None]):
        return otherwise
    try:
        return function(*operands)
    except SizeNeeded:
        return otherwise
