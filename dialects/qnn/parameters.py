"""Scales and zero points: the forms that they may take, and the one rule that checks them.

A stored integer `q` stands for the real number `scale * (q - zero_point)`. Both are operands.
Each is, independently of the other, a scalar, a one-element vector (which means the same), or a
vector along one axis.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects.builtin import I64, IntegerAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import opt_prop_def
from xdsl.utils.exceptions import VerifyException

from qnnc.dialects.base import TensorOp, check_axis, check_dtype, with_extent
from qnnc.dialects.tensors import FLOAT32, DType, Shape, constant_value, dtype_of, shape_of

AXIS = " (`axis` $axis^)?"


class Quantization(NamedTuple):
    scale: SSAValue
    zero_point: SSAValue

    def is_known_to_equal(self, other: "Quantization") -> bool:
        """In type and in value, for vectors that lie along the same axis."""
        return all(map(are_known_equal, self, other))


def are_known_equal(first: SSAValue, second: SSAValue) -> bool:
    if first is second:
        return True
    ours, theirs = constant_value(first), constant_value(second)
    if ours is None or theirs is None or ours.dtype != theirs.dtype:
        return False
    return (ours.size == theirs.size or 1 in (ours.size, theirs.size)) and bool(
        (ours.ravel() == theirs.ravel()).all()
    )


def is_scalar(parameter: SSAValue) -> bool:
    return shape_of(parameter) in ((), (1,))


@dataclass(frozen=True)
class Forms:
    """What a parameter of a tensor of shape `tensor` may be, besides a scalar."""

    tensor: Shape
    axis: int | None
    """The axis along which a vector may lie."""
    reduced: int | None = None
    """The axis that a product sums over. A parameter cannot be taken out of that sum."""
    block_size: int | None = None
    """If set, a parameter has the tensor's rank, and one entry for each block along the axis."""

    def check(self, role: str, parameter: SSAValue, dtypes: Sequence[DType]) -> None:
        check_dtype(role, parameter, dtypes)
        if is_scalar(parameter):
            return
        shape = shape_of(parameter)
        if self.axis is not None and self.block_size is not None:
            axis = check_axis(self.axis, self.tensor)
            blocks = with_extent(self.tensor, axis, -(-self.tensor[axis] // self.block_size))
            if shape == blocks:
                return
            rule = (
                f"a scalar, or of shape {blocks} for blocks of {self.block_size} "
                f"along axis {axis} of {self.tensor}"
            )
        elif self.axis is not None:
            axis = check_axis(self.axis, self.tensor)
            if shape == (self.tensor[axis],):
                return
            rule = (
                f"a scalar, a one-element vector or a vector of {self.tensor[axis]} "
                f"along axis {axis} of {self.tensor}"
            )
        elif self.reduced is None:
            rule = f"a scalar or a one-element vector when the op on {self.tensor} names no axis"
        else:
            rule = "a scalar or a one-element vector"
        message = f"{role} must be {rule}, but has shape {shape}"
        if self.reduced is not None and shape == (self.tensor[self.reduced],):
            reduced = check_axis(self.reduced, self.tensor)
            message += f"; a vector may not lie along the reduced axis {reduced} of {self.tensor}"
        raise VerifyException(message)


class ScaledOp(TensorOp, ABC):
    """An op with scales and zero points, any of which may be a vector along the result's `axis`."""

    axis = opt_prop_def(IntegerAttr[I64])

    @property
    def channel_axis(self) -> int | None:
        """The axis, counted from the front, if any parameter lies along it."""
        if self.axis is None or all(map(is_scalar, self.parameters())):
            return None
        return self.axis.value.data % len(shape_of(self.result))

    @abstractmethod
    def quantized_tensors(self) -> dict[str, SSAValue]:
        """The table of parameters: `{prefix: tensor}` for `prefix`scale and `prefix`zero_point."""

    def parameters(self) -> list[SSAValue]:
        return [each for prefix in self.quantized_tensors() for each in self.quantization(prefix)]

    def quantization(self, prefix: str = "") -> Quantization:
        return Quantization(getattr(self, prefix + "scale"), getattr(self, prefix + "zero_point"))

    def check_parameters(self, shape: Shape) -> Forms:
        forms = Forms(shape, None if self.axis is None else self.axis.value.data)
        for prefix, tensor in self.quantized_tensors().items():
            scale, zero_point = self.quantization(prefix)
            forms.check(prefix + "scale", scale, [FLOAT32])
            forms.check(prefix + "zero_point", zero_point, [dtype_of(tensor)])
        return forms


def axis_property(axis: int | None, *parameters: SSAValue | None) -> IntegerAttr[I64] | None:
    """The `axis` of a new op, which is left out when nothing lies along it."""
    if axis is None or all(each is None or is_scalar(each) for each in parameters):
        return None
    return IntegerAttr(axis, i64)
