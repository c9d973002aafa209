"""What every `nn` and `qnn` op shares: one result, whose shape follows from the operands."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from math import prod

import numpy as np
from numpy.typing import DTypeLike
from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, result_def, traits_def
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from qnnc.dialects.tensors import (
    TENSOR_DTYPES,
    DType,
    Shape,
    dtype_of,
    shape_of,
    spell,
    tensor_type,
)

TYPES = " attr-dict `:` functional-type(operands, results)"
"""How each op's assembly format ends."""

MAX_ELEMENTS = 2**31 - 1
MAX_RANK = 32


class TensorOp(IRDLOperation, ABC):
    """A pure function of tensors. Its constructor infers the result's shape, and verifies."""

    result = result_def(TensorType)
    traits = traits_def(Pure())

    def __init__(
        self,
        operands: Sequence[SSAValue | Sequence[SSAValue] | None],
        dtype: DTypeLike,
        **properties: Attribute | None,
    ) -> None:
        super().__init__(
            operands=operands, result_types=[tensor_type((), dtype)], properties=properties
        )
        try:
            inferred = tensor_type(self.infer_shape(), dtype)
            check_tensor_type(inferred)
        except VerifyException as error:
            self.drop_all_references()
            raise VerifyException(f"{self.name}: {error}") from None
        Rewriter.replace_value_with_new_type(self.result, inferred)

    @abstractmethod
    def infer_shape(self) -> Shape:
        """Check the operands and properties, and return the shape that the result must have."""

    def verify_(self) -> None:
        for type in (*self.operand_types, self.result.type):
            check_tensor_type(type)
        expected, actual = self.infer_shape(), shape_of(self.result)
        require(expected == actual, f"the result must have shape {expected}, not {actual}")


def require(condition: object, message: str) -> None:
    if not condition:
        raise VerifyException(message)


@lru_cache(maxsize=1024)
def check_tensor_type(type: Attribute) -> None:
    require(isinstance(type, TensorType), f"expected a tensor, not {type}")
    shape = shape_of(type)
    require(DYNAMIC_INDEX not in shape, f"sizes must be fixed, but {type} has a symbolic one")
    require(min(shape, default=1) > 0, f"sizes must be positive, not {shape}")
    require(len(shape) <= MAX_RANK, f"a tensor has at most {MAX_RANK} axes, not {len(shape)}")
    require(prod(shape) <= MAX_ELEMENTS, f"{type} has more than {MAX_ELEMENTS} elements")
    require(dtype_of(type) in TENSOR_DTYPES, f"{type} must hold one of {spell(TENSOR_DTYPES)}")


def check_dtype(role: str, value: SSAValue, allowed: Sequence[DType]) -> None:
    if (actual := dtype_of(value)) not in allowed:
        choice = "one of " if len(allowed) > 1 else ""
        raise VerifyException(f"{role} must hold {choice}{spell(allowed)}, not {spell([actual])}")


def check_rank(role: str, value: SSAValue, rank: int, layout: str) -> Shape:
    shape = shape_of(value)
    require(len(shape) == rank, f"{role} must have rank {rank} ({layout}), not shape {shape}")
    return shape


def check_axis(axis: int, shape: Shape) -> int:
    """Return `axis` counted from the front."""
    require(-len(shape) <= axis < len(shape), f"axis {axis} is out of range for shape {shape}")
    return axis % len(shape)


def broadcast_shapes(lhs: Shape, rhs: Shape) -> Shape:
    try:
        return np.broadcast_shapes(lhs, rhs)
    except ValueError:
        raise VerifyException(f"shapes {lhs} and {rhs} do not broadcast") from None


def check_axes(axes: Sequence[int], shape: Shape) -> Shape:
    """Return `axes` counted from the front, in ascending order."""
    checked = sorted(check_axis(axis, shape) for axis in axes)
    require(len(set(checked)) == len(checked), f"axes {list(axes)} repeat one")
    return tuple(checked)


def with_extent(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])
