"""Building a model from Python."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.utils.exceptions import VerifyException

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import TensorOp, check_axis, check_tensor_type
from qnnc.dialects.program import Program, default_output_names
from qnnc.dialects.tensors import constant_op, dtype_of, shape_of, tensor_type
from qnnc.dialects.verification import verify
from qnnc.errors import ModelError
from qnnc.frontend.arguments import Ints, to_array, to_dtype, to_ints, to_window
from qnnc.transforms.ranges import exact_product

Operand = SSAValue | ArrayLike
"""A value that the builder returned, or a constant."""

_P = ParamSpec("_P")
_R = TypeVar("_R")


def _checked(
    method: Callable[Concatenate["Builder", _P], _R],
) -> Callable[Concatenate["Builder", _P], _R]:
    @wraps(method)
    def checked(self: "Builder", *args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return method(self, *args, **kwargs)
        except VerifyException as error:
            raise ModelError(str(error)) from None

    return checked


class Builder:
    """Builds a model op by op. Each method checks its arguments and infers its result's type.

    Scales and zero points may be scalars, or vectors along `axis`. Images are NCHW.
    """

    def __init__(self) -> None:
        self._block = Block()
        self._input_names: list[str] = []

    @_checked
    def input(self, name: str, shape: Sequence[int], dtype: DTypeLike) -> SSAValue:
        if name in self._input_names:
            raise ModelError(f"there is already an input named {name!r}")
        type = tensor_type(to_ints("shape", shape), to_dtype(dtype))
        check_tensor_type(type)
        self._input_names.append(name)
        return self._block.insert_arg(type, len(self._block.args))

    @_checked
    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> SSAValue:
        return self._value("constant", values, dtype)

    @_checked
    def quantize(
        self,
        x: Operand,
        scale: Operand,
        zero_point: Operand = 0,
        *,
        axis: int = 1,
        dtype: DTypeLike = "int8",
    ) -> SSAValue:
        to = self._quantization("", scale, zero_point, dtype)
        return self._add(qnn.QuantizeOp(self._value("x", x, "float32"), to, axis))

    @_checked
    def dequantize(
        self, x: Operand, scale: Operand, zero_point: Operand = 0, *, axis: int = 1
    ) -> SSAValue:
        x = self._value("x", x)
        source = self._quantization("", scale, zero_point, dtype_of(x))
        return self._add(qnn.DequantizeOp(x, source, axis))

    @_checked
    def requantize(
        self,
        x: Operand,
        *,
        input_scale: Operand,
        output_scale: Operand,
        input_zero_point: Operand = 0,
        output_zero_point: Operand = 0,
        bias: Operand | None = None,
        axis: int = 1,
        dtype: DTypeLike = "int8",
    ) -> SSAValue:
        """Change the scale. `bias` counts steps of `input_scale`, and never wraps."""
        x = self._value("x", x)
        source = self._quantization("input_", input_scale, input_zero_point, dtype_of(x))
        to = self._quantization("output_", output_scale, output_zero_point, dtype)
        bias = None if bias is None else self._value("bias", bias)
        return self._add(qnn.RequantizeOp(x, source, to, axis, bias))

    @_checked
    def conv2d(
        self,
        x: Operand,
        weights: Operand,
        *,
        input_zero_point: Operand = 0,
        weight_zero_point: Operand = 0,
        strides: Ints = 1,
        dilations: Ints = 1,
        padding: Ints = 0,
        groups: int = 1,
    ) -> SSAValue:
        """Convolve with OIHW weights. `padding` is top, left, bottom, right."""
        properties = nn.convolution_properties(to_window(1, strides, dilations, padding), groups)
        return self._product(
            qnn.Conv2DOp, x, input_zero_point, weights, weight_zero_point, **properties
        )

    @_checked
    def dense(
        self,
        x: Operand,
        weights: Operand,
        *,
        input_zero_point: Operand = 0,
        weight_zero_point: Operand = 0,
    ) -> SSAValue:
        """Multiply `x (..., depth)` by the transpose of `weights (units, depth)`."""
        return self._product(qnn.DenseOp, x, input_zero_point, weights, weight_zero_point)

    @_checked
    def batch_matmul(
        self,
        x: Operand,
        weights: Operand,
        *,
        input_zero_point: Operand = 0,
        weight_zero_point: Operand = 0,
    ) -> SSAValue:
        """Multiply `x (..., rows, depth)` by `weights (..., depth, units)`."""
        return self._product(qnn.BatchMatmulOp, x, input_zero_point, weights, weight_zero_point)

    @_checked
    def add(
        self,
        lhs: Operand,
        rhs: Operand,
        *,
        lhs_scale: Operand,
        rhs_scale: Operand,
        output_scale: Operand,
        lhs_zero_point: Operand = 0,
        rhs_zero_point: Operand = 0,
        output_zero_point: Operand = 0,
        axis: int = 1,
        dtype: DTypeLike | None = None,
    ) -> SSAValue:
        """Add two quantized tensors. The result has the type of `lhs` unless `dtype` is given."""
        lhs, rhs = self._value("lhs", lhs), self._value("rhs", rhs)
        left = self._quantization("lhs_", lhs_scale, lhs_zero_point, dtype_of(lhs))
        right = self._quantization("rhs_", rhs_scale, rhs_zero_point, dtype_of(rhs))
        dtype = dtype_of(lhs) if dtype is None else dtype
        to = self._quantization("output_", output_scale, output_zero_point, dtype)
        return self._add(qnn.AddOp(lhs, left, rhs, right, to, axis))

    @_checked
    def max_pool2d(
        self,
        x: Operand,
        kernel: Ints,
        *,
        strides: Ints = 1,
        dilations: Ints = 1,
        padding: Ints = 0,
        ceil_mode: bool = False,
    ) -> SSAValue:
        window = to_window(kernel, strides, dilations, padding, ceil_mode)
        return self._add(nn.MaxPool2DOp(self._value("x", x), window))

    @_checked
    def avg_pool2d(
        self,
        x: Operand,
        kernel: Ints,
        *,
        input_scale: Operand,
        output_scale: Operand,
        input_zero_point: Operand = 0,
        output_zero_point: Operand = 0,
        strides: Ints = 1,
        dilations: Ints = 1,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_padding: bool = False,
        axis: int = 1,
        dtype: DTypeLike | None = None,
    ) -> SSAValue:
        x = self._value("x", x)
        source = self._quantization("input_", input_scale, input_zero_point, dtype_of(x))
        dtype = dtype_of(x) if dtype is None else dtype
        to = self._quantization("output_", output_scale, output_zero_point, dtype)
        window = to_window(kernel, strides, dilations, padding, ceil_mode)
        return self._add(qnn.AvgPool2DOp(x, source, to, window, count_padding, axis))

    @_checked
    def relu(self, x: Operand, zero_point: Operand = 0, *, axis: int = 1) -> SSAValue:
        """Raise what is below `zero_point` to it."""
        x = self._value("x", x)
        floor = self._value("zero_point", zero_point, dtype_of(x))
        if not qnn.is_scalar(floor):
            qnn.Forms(shape_of(x), axis).check("zero_point", floor, [dtype_of(x)])
            inner_axes = len(shape_of(x)) - 1 - check_axis(axis, shape_of(x))
            floor = self._add(nn.ReshapeOp(floor, shape_of(floor) + (1,) * inner_axes))
        return self._add(nn.MaximumOp(x, floor))

    @_checked
    def reshape(self, x: Operand, shape: Sequence[int]) -> SSAValue:
        """One size may be -1, for whatever is left."""
        return self._add(nn.ReshapeOp(self._value("x", x), to_ints("shape", shape)))

    @_checked
    def transpose(self, x: Operand, permutation: Sequence[int]) -> SSAValue:
        return self._add(nn.TransposeOp(self._value("x", x), to_ints("permutation", permutation)))

    @_checked
    def build(self, *outputs: SSAValue, names: Sequence[str] | None = None) -> ModuleOp:
        """A verified module that returns `outputs`. The builder can go on, and build again."""
        if not outputs:
            raise ModelError("build needs at least one output")
        names = default_output_names(len(outputs)) if names is None else names
        if len(names) != len(outputs):
            raise ModelError(f"{len(outputs)} output(s) cannot have {len(names)} name(s)")
        results = [self._value("output", output) for output in outputs]
        body = Block(arg_types=self._block.arg_types)
        copies: dict[SSAValue, SSAValue] = dict(zip(self._block.args, body.args, strict=True))
        body.add_ops([op.clone(copies) for op in self._block.ops])
        program = Program.create(body, [copies[each] for each in results], self._input_names, names)
        verify(program.module)
        return program.module

    def _add(self, op: TensorOp) -> SSAValue:
        self._block.add_op(op)
        return op.result

    def _value(self, role: str, operand: Operand, dtype: DTypeLike | None = None) -> SSAValue:
        if not isinstance(operand, SSAValue):
            constant = constant_op(to_array(role, operand, dtype))
            check_tensor_type(constant.result.type)
            self._block.add_op(constant)
            return constant.result
        owner = operand.owner
        if (owner if isinstance(owner, Block) else owner.parent) is not self._block:
            raise ModelError(f"{role} belongs to another builder")
        return operand

    def _quantization(
        self, prefix: str, scale: Operand, zero_point: Operand, dtype: DTypeLike
    ) -> qnn.Quantization:
        zero_point = self._value(prefix + "zero_point", zero_point, dtype)
        if dtype_of(zero_point) != to_dtype(dtype):
            raise ModelError(
                f"{prefix}zero_point must hold {np.dtype(dtype)}, not {dtype_of(zero_point)}"
            )
        return qnn.Quantization(self._value(prefix + "scale", scale, "float32"), zero_point)

    def _product(
        self,
        kind: type[qnn.QuantizedProduct],
        x: Operand,
        input_zero_point: Operand,
        weights: Operand,
        weight_zero_point: Operand,
        **properties: Attribute | None,
    ) -> SSAValue:
        x, weights = self._value("x", x), self._value("weights", weights)
        input_zero_point = self._value("input_zero_point", input_zero_point, dtype_of(x))
        weight_zero_point = self._value("weight_zero_point", weight_zero_point, dtype_of(weights))
        return self._add(
            exact_product(kind, x, input_zero_point, weights, weight_zero_point, **properties)
        )
