"""Elementwise ops on empty tensors, which the IR does not have."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce, wraps

import numpy as np

from qnnc.dialects.base import broadcast_shapes
from qnnc.frontend.emit.lazy_constants import Value, dtype_of_value, empty, is_empty, shape_of_value
from qnnc.frontend.onnx.node import Node, converts

_Converter = Callable[[Node], Value]


def converts_elementwise(*op_types: str) -> Callable[[_Converter], object]:
    """`converts`, for ops whose inputs broadcast. The converter never sees an empty one."""

    def register(converter: _Converter) -> object:
        @wraps(converter)
        def convert(node: Node) -> Value:
            values = [each.value for each in node.tensors if each]
            if not any(map(is_empty, values)):
                return converter(node)
            # What the op makes of scalars tells the type of its result.
            ones = [
                each and each._replace(value=np.ones((), dtype_of_value(each.value)))
                for each in node.tensors
            ]
            dtype = dtype_of_value(converter(replace(node, tensors=ones)))
            return empty(reduce(broadcast_shapes, map(shape_of_value, values)), dtype)

        return converts(*op_types)(convert)

    return register
