"""Builder methods for functions of one quantized tensor. Their parameters are scalars."""

from numpy.typing import DTypeLike
from xdsl.ir import SSAValue

from qnnc.dialects import qnn
from qnnc.dialects.tensors import dtype_of
from qnnc.frontend.arguments import to_float, to_int
from qnnc.frontend.builder.core import BuilderCore, Operand, checked


def _table_method(kind: type[qnn.TableOp]):  # noqa: ANN202 (inferred, with its keywords)
    def method(
        self: "FunctionMethods",
        x: Operand,
        *,
        input_scale: Operand,
        output_scale: Operand,
        input_zero_point: Operand = 0,
        output_zero_point: Operand = 0,
        dtype: DTypeLike | None = None,
    ) -> SSAValue:
        operands = self._function_operands(
            x, input_scale, input_zero_point, output_scale, output_zero_point, dtype
        )
        return self._add(kind(*operands))

    method.__name__ = method.__qualname__ = kind.name.removeprefix("qnn.")
    method.__doc__ = f"`quantize(f(dequantize(x)))`, where `f` is: {kind.FUNCTION.__doc__}"
    return checked(method)


class FunctionMethods(BuilderCore):
    abs = _table_method(qnn.AbsOp)
    erf = _table_method(qnn.ErfOp)
    exp = _table_method(qnn.ExpOp)
    gelu = _table_method(qnn.GeluOp)
    hard_swish = _table_method(qnn.HardSwishOp)
    log = _table_method(qnn.LogOp)
    rsqrt = _table_method(qnn.RsqrtOp)
    sigmoid = _table_method(qnn.SigmoidOp)
    sqrt = _table_method(qnn.SqrtOp)
    tanh = _table_method(qnn.TanhOp)

    @checked
    def leaky_relu(
        self,
        x: Operand,
        alpha: float,
        *,
        input_scale: Operand,
        output_scale: Operand,
        input_zero_point: Operand = 0,
        output_zero_point: Operand = 0,
        dtype: DTypeLike | None = None,
    ) -> SSAValue:
        """Multiply what stands for a negative number by `alpha`."""
        operands = self._function_operands(
            x, input_scale, input_zero_point, output_scale, output_zero_point, dtype
        )
        return self._add(qnn.LeakyReluOp(*operands, to_float("alpha", alpha)))

    @checked
    def softmax(
        self,
        x: Operand,
        *,
        input_scale: Operand,
        output_scale: Operand,
        input_zero_point: Operand = 0,
        output_zero_point: Operand = 0,
        axis: int = -1,
        dtype: DTypeLike | None = None,
    ) -> SSAValue:
        """The softmax along `axis`. `input_scale` must be a positive constant."""
        operands = self._function_operands(
            x, input_scale, input_zero_point, output_scale, output_zero_point, dtype
        )
        return self._add(qnn.SoftmaxOp(*operands, to_int("axis", axis)))

    def _function_operands(
        self,
        x: Operand,
        input_scale: Operand,
        input_zero_point: Operand,
        output_scale: Operand,
        output_zero_point: Operand,
        dtype: DTypeLike | None,
    ) -> tuple[SSAValue, qnn.Quantization, qnn.Quantization]:
        x = self._value("x", x)
        source = self._quantization("input_", input_scale, input_zero_point, dtype_of(x))
        dtype = dtype_of(x) if dtype is None else dtype
        return x, source, self._quantization("output_", output_scale, output_zero_point, dtype)
