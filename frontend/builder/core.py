"""What the families of builder methods share: inputs, constants, and finishing the module."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from qnnc.artifact.sizes import symbol
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import SizesDiffer, TensorOp, check_tensor_type
from qnnc.dialects.program import Program, default_output_names
from qnnc.dialects.tensors import constant_op, constant_value, dtype_of, shape_of, tensor_type
from qnnc.dialects.verification import verify
from qnnc.errors import ModelError
from qnnc.frontend.arguments import Sizes, to_array, to_dtype, to_layout, to_sizes

Operand = SSAValue | ArrayLike
"""A value that the builder returned, or a constant."""

_P = ParamSpec("_P")
_R = TypeVar("_R")


def checked(method: Callable[_P, _R]) -> Callable[_P, _R]:
    """Report what an op's verifier rejects as the user's mistake."""

    @wraps(method)
    def reporting(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return method(*args, **kwargs)
        except VerifyException as error:
            raise ModelError(str(error)) from None
        except SizesDiffer as error:
            advice = "give them one name in the inputs, or fix them"
            raise ModelError(f"{error}; {advice}") from None

    return reporting


class BuilderCore:
    def __init__(self) -> None:
        self._block = Block()
        self._input_names: list[str] = []

    @checked
    def input(self, name: str, shape: Sizes, dtype: DTypeLike) -> SSAValue:
        """A size that is a string, or None, is symbolic: each run gives it."""
        if name in self._input_names:
            raise ModelError(f"there is already an input named {name!r}")
        sizes = enumerate(to_sizes(name, shape))
        named = [symbol(f"{name}_{axis}") if size is None else size for axis, size in sizes]
        type = tensor_type(named, to_dtype(dtype))
        check_tensor_type(type)
        self._input_names.append(name)
        return self._block.insert_arg(type, len(self._block.args))

    @checked
    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> SSAValue:
        return self._value("constant", values, dtype)

    @checked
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
        body.add_ops([op.clone(copies) for op in self._ops_behind(results)])
        program = Program.create(body, [copies[each] for each in results], self._input_names, names)
        verify(program.module)
        return program.module

    def _ops_behind(self, results: Sequence[SSAValue]) -> list[Operation]:
        needed = {result.owner for result in results}
        for op in reversed(self._block.ops):
            if op in needed:
                needed.update(operand.owner for operand in op.operands)
        return [op for op in self._block.ops if op in needed]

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

    # These two rearrange a constant at once: a product's result type depends on its weights.

    def _transposed(self, value: SSAValue, permutation: Sequence[int]) -> SSAValue:
        if list(permutation) == sorted(permutation):
            return value
        if (array := constant_value(value)) is not None:
            return self._value("constant", array.transpose(permutation), array.dtype)
        return self._add(nn.TransposeOp(value, permutation))

    def _reshaped(self, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        if (array := constant_value(value)) is not None:
            return self._value("constant", array.reshape(shape), array.dtype)
        return self._add(nn.ReshapeOp(value, shape))

    def _from_layout(self, role: str, operand: Operand, layout: str, canonical: str) -> SSAValue:
        """`operand`, whose axes `layout` names, in the one layout that an op takes."""
        value, layout = self._value(role, operand), to_layout(role, layout, canonical)
        if len(shape := shape_of(value)) != len(layout):
            raise ModelError(f"{role} must have rank {len(layout)} ({layout}), not shape {shape}")
        return self._transposed(value, [layout.index(axis) for axis in canonical])

    def _to_layout(self, value: SSAValue, layout: str, canonical: str) -> SSAValue:
        return self._transposed(value, [canonical.index(axis) for axis in layout])
