"""Emitting the ops that stand for one node: folded, named after it, and within the limits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count as counter

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation, SSAValue

from qnnc.artifact.limits import MAX_OPS_FOR_A_NODE, Allowance
from qnnc.artifact.sizes import Size
from qnnc.dialects import nn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.program import NODE
from qnnc.dialects.tensors import Array, DType
from qnnc.errors import UnsupportedError
from qnnc.frontend.emit.lazy_constants import Value, dtype_of_value, materialize
from qnnc.transforms.folding import insert_folded
from qnnc.transforms.size_arithmetic import sizes_op

Operand = Value | float
"""A Python number takes the type of the operand beside it."""

_INT64 = np.dtype(np.int64)
_Number = int | float | Size


@dataclass(frozen=True, kw_only=True)
class Emitter:
    name: str
    arity: int
    """How many inputs and outputs the node has. One with more may emit more ops."""
    builder: Builder
    allowance: Allowance
    """Of the whole graph. A converter checks it before it computes a table."""
    _emitted: Iterator[int] = field(default_factory=counter)

    def label(self, op: Operation) -> None:
        op.attributes[NODE] = StringAttr(self.name)

    def emit(self, op: TensorOp) -> SSAValue:
        if next(self._emitted) >= MAX_OPS_FOR_A_NODE + 8 * self.arity:
            raise UnsupportedError(f"it would pass the limit of {MAX_OPS_FOR_A_NODE:,} ops a node")
        self.label(op)
        return insert_folded(self.builder, op, self.allowance)

    def materialize(self, value: Value) -> SSAValue:
        if not isinstance(value, SSAValue):
            self.allowance.spend(value.shape, value.itemsize)
        return materialize(self.builder, value)

    def scalar(self, value: float, dtype: DType) -> SSAValue:
        if isinstance(value, Size):
            return self.cast(self.materialize_sizes(np.array(value, object)), dtype)
        with np.errstate(all="ignore"):
            return self.materialize(np.array(value).astype(dtype))

    def materialize_sizes(self, sizes: Array) -> SSAValue:
        return self.builder.insert(sizes_op(sizes, np.dtype(np.int64))).results[0]

    def count(self, start: int, count: int, step: int = 1, dtype: DType = _INT64) -> SSAValue:
        """The vector `start, start + step, ...`."""
        values = self.emit(nn.RangeOp(count, dtype))
        values = values if step == 1 else self.mul(values, step)
        return values if start == 0 else self.add(values, start)

    def reshape(self, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        return self.emit(nn.ReshapeOp(value, shape))

    def transpose(self, value: SSAValue, permutation: Sequence[int]) -> SSAValue:
        return self.emit(nn.TransposeOp(value, permutation))

    def cast(self, value: SSAValue, dtype: DType) -> SSAValue:
        return self.emit(nn.CastOp(value, dtype))

    def gather(self, value: SSAValue, indices: Value, axis: int) -> SSAValue:
        return self.emit(nn.GatherOp(value, self.materialize(indices), axis))

    def binary(self, kind: type[nn.BinaryOp], lhs: Operand, rhs: Operand) -> SSAValue:
        return self.emit(kind(*self._alike(lhs, rhs)))

    def add(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self.binary(nn.AddOp, lhs, rhs)

    def subtract(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self.binary(nn.SubtractOp, lhs, rhs)

    def mul(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self.binary(nn.MulOp, lhs, rhs)

    def divide(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self.binary(nn.DivideOp, lhs, rhs)

    def less(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self.binary(nn.LessOp, lhs, rhs)

    def equal(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self.binary(nn.EqualOp, lhs, rhs)

    def clamp(self, value: SSAValue, low: Operand, high: Operand) -> SSAValue:
        return self.binary(nn.MinimumOp, self.binary(nn.MaximumOp, value, low), high)

    def select(self, condition: Value, chosen: Operand, otherwise: Operand) -> SSAValue:
        return self.emit(nn.SelectOp(self.materialize(condition), *self._alike(chosen, otherwise)))

    def _alike(self, *operands: Operand) -> list[SSAValue]:
        dtype = next(dtype_of_value(each) for each in operands if not isinstance(each, _Number))
        return [
            self.scalar(each, dtype) if isinstance(each, _Number) else self.materialize(each)
            for each in operands
        ]
