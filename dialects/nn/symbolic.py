"""Tensors whose values come from the model's sizes."""

from collections.abc import Callable
from math import prod

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.irdl import irdl_op_definition, prop_def

from qnnc.artifact.sizes import parse_size
from qnnc.dialects.base import TensorOp, check_dtype, check_rank, require
from qnnc.dialects.tensors import ACCUMULATORS, Array, DType, Shape, shape_of


@irdl_op_definition
class SizesOp(TensorOp):
    """A constant whose elements are sizes, listed in row-major order."""

    name = "nn.sizes"

    elements = prop_def(ArrayAttr[StringAttr])

    assembly_format = "$elements attr-dict `:` type($result)"

    def __init__(self, values: Array, dtype: DType) -> None:
        elements = ArrayAttr(StringAttr(str(each)) for each in values.flat)
        super().__init__([], dtype, values.shape, elements=elements)

    @property
    def values(self) -> Array:
        """An array of objects: integers and `Size`s."""
        sizes = [parse_size(each.data) for each in self.elements]
        return np.array(sizes, object).reshape(shape_of(self.result))

    def change_sizes(self, change: Callable[[int], int]) -> None:
        self.elements = ArrayAttr(StringAttr(str(change(each))) for each in self.values.flat)

    def infer_shape(self) -> Shape:
        check_dtype("result", self.result, ACCUMULATORS)
        shape = shape_of(self.result)
        require(prod(shape) == len(self.elements), f"shape {shape} needs {prod(shape)} sizes")
        return self.values.shape


@irdl_op_definition
class RangeOp(TensorOp):
    """0, 1, 2 and so on, for as long as the result is."""

    name = "nn.range"

    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, count: int, dtype: DType) -> None:
        super().__init__([], dtype, (count,))

    def infer_shape(self) -> Shape:
        check_dtype("result", self.result, ACCUMULATORS)
        return check_rank("result", self.result, 1, "a vector")
