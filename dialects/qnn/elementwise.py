"""Arithmetic between quantized tensors, element by element."""

from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def

from qnnc.dialects.base import TYPES, broadcast_shapes, check_dtype
from qnnc.dialects.qnn.parameters import AXIS, Quantization, ScaledOp, axis_property
from qnnc.dialects.tensors import NARROW_INTEGERS, Shape, dtype_of, shape_of


@irdl_op_definition
class AddOp(ScaledOp):
    """`sat(rne(f32(f32((a - za) * Ma) + f32((b - zb) * Mb))) + z)` with `Ma = f32(sa / s)`.

    The operands broadcast as in NumPy, and `axis` is an axis of the result.
    """

    name = "qnn.add"

    lhs = operand_def(TensorType)
    lhs_scale = operand_def(TensorType)
    lhs_zero_point = operand_def(TensorType)
    rhs = operand_def(TensorType)
    rhs_scale = operand_def(TensorType)
    rhs_zero_point = operand_def(TensorType)
    output_scale = operand_def(TensorType)
    output_zero_point = operand_def(TensorType)

    assembly_format = (
        "$lhs `from` `(` $lhs_scale `,` $lhs_zero_point `)` `,` "
        "$rhs `from` `(` $rhs_scale `,` $rhs_zero_point `)` "
        "`to` `(` $output_scale `,` $output_zero_point `)`" + AXIS + TYPES
    )

    def __init__(
        self,
        lhs: SSAValue,
        lhs_source: Quantization,
        rhs: SSAValue,
        rhs_source: Quantization,
        to: Quantization,
        axis: int | None = None,
    ) -> None:
        super().__init__(
            [lhs, *lhs_source, rhs, *rhs_source, *to],
            dtype_of(to.zero_point),
            axis=axis_property(axis, *lhs_source, *rhs_source, *to),
        )

    def quantized_tensors(self) -> dict[str, SSAValue]:
        return {"lhs_": self.lhs, "rhs_": self.rhs, "output_": self.result}

    def infer_shape(self) -> Shape:
        for role in ("lhs", "rhs", "result"):
            check_dtype(role, getattr(self, role), NARROW_INTEGERS)
        shape = broadcast_shapes(shape_of(self.lhs), shape_of(self.rhs))
        return self.check_parameters(shape).tensor
