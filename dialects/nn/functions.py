"""Functions of one tensor, element by element."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import Float32Type, FloatAttr, TensorType, f32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from qnnc.dialects.base import TYPES, TensorOp, check_dtype
from qnnc.dialects.tensors import FLOAT32, NUMBERS, DType, Shape, dtype_of, shape_of


class UnaryOp(TensorOp, ABC):
    DTYPES: ClassVar[tuple[DType, ...]] = (FLOAT32,)

    input = operand_def(TensorType)

    assembly_format = "$input" + TYPES

    def __init__(self, input: SSAValue, **properties: Attribute) -> None:
        super().__init__([input], dtype_of(input), **properties)

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, self.DTYPES)
        check_dtype("result", self.result, [dtype_of(self.input)])
        return shape_of(self.input)


@irdl_op_definition
class AbsOp(UnaryOp):
    """`|x|`. The most negative integer stays as it is."""

    name = "nn.abs"
    DTYPES: ClassVar = NUMBERS


@irdl_op_definition
class ExpOp(UnaryOp):
    """`e^x`."""

    name = "nn.exp"


@irdl_op_definition
class LogOp(UnaryOp):
    """The natural logarithm."""

    name = "nn.log"


@irdl_op_definition
class SqrtOp(UnaryOp):
    """The square root."""

    name = "nn.sqrt"


@irdl_op_definition
class RsqrtOp(UnaryOp):
    """`1 / sqrt(x)`."""

    name = "nn.rsqrt"


@irdl_op_definition
class ErfOp(UnaryOp):
    """The error function."""

    name = "nn.erf"


@irdl_op_definition
class TanhOp(UnaryOp):
    """The hyperbolic tangent."""

    name = "nn.tanh"


@irdl_op_definition
class SinOp(UnaryOp):
    """The sine."""

    name = "nn.sin"


@irdl_op_definition
class CosOp(UnaryOp):
    """The cosine."""

    name = "nn.cos"


@irdl_op_definition
class SigmoidOp(UnaryOp):
    """`1 / (1 + e^-x)`."""

    name = "nn.sigmoid"


@irdl_op_definition
class GeluOp(UnaryOp):
    """`x * (1 + erf(x / sqrt(2))) / 2`."""

    name = "nn.gelu"


@irdl_op_definition
class HardSwishOp(UnaryOp):
    """`x * clamp(x + 3, 0, 6) / 6`."""

    name = "nn.hard_swish"


@irdl_op_definition
class FloorOp(UnaryOp):
    """The largest integer that is no greater."""

    name = "nn.floor"


@irdl_op_definition
class RoundOp(UnaryOp):
    """The nearest integer, with ties to even."""

    name = "nn.round"


@irdl_op_definition
class LeakyReluOp(UnaryOp):
    """`alpha * x` where `x` is negative, and `x` elsewhere."""

    name = "nn.leaky_relu"

    alpha = prop_def(FloatAttr[Float32Type])

    assembly_format = "$input `alpha` $alpha" + TYPES

    def __init__(self, input: SSAValue, alpha: float) -> None:
        super().__init__(input, alpha=FloatAttr(alpha, f32))
