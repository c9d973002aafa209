"""What the expansions share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from types import UnionType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.program import inherit_node
from qnnc.dialects.tensors import DType, constant_op, shape_of
from qnnc.transforms.folding import insert_folded


@dataclass(frozen=True)
class Expander:
    """Inserts ops, folded, in the place of `op` and under its name."""

    op: TensorOp
    rewriter: PatternRewriter

    def __call__(self, op: TensorOp) -> SSAValue:
        inherit_node(op, self.op)
        return insert_folded(self.rewriter, op)

    def constant(self, values: ArrayLike, dtype: DTypeLike) -> SSAValue:
        return self.rewriter.insert(constant_op(np.asarray(values, dtype))).result

    def along(self, parameter: SSAValue, axis: int | None) -> SSAValue:
        """Shape a scalar or a vector to broadcast along an axis of the op's result."""
        if axis is None or qnn.is_scalar(parameter):
            return self(nn.ReshapeOp(parameter, ()))
        inner_axes = len(shape_of(self.op.result)) - 1 - axis
        return self(nn.ReshapeOp(parameter, shape_of(parameter) + (1,) * inner_axes))

    def steps(self, stored: SSAValue, zero_point: SSAValue, dtype: DTypeLike) -> SSAValue:
        return self(
            nn.SubtractOp(self(nn.CastOp(stored, dtype)), self(nn.CastOp(zero_point, dtype)))
        )

    def saturate(self, steps: SSAValue, zero_point: SSAValue, dtype: DType) -> SSAValue:
        """`sat(steps + zero_point)`, summed in 64 bits."""
        limits = np.iinfo(dtype)
        total = self(nn.AddOp(*(self(nn.CastOp(each, np.int64)) for each in (steps, zero_point))))
        total = self(nn.MaximumOp(total, self.constant(limits.min, np.int64)))
        return self(
            nn.CastOp(self(nn.MinimumOp(total, self.constant(limits.max, np.int64))), dtype)
        )


class Expansion(ABC):
    root: type[TensorOp] | UnionType

    @abstractmethod
    def expand(self, op: Any, emit: Expander) -> SSAValue | None: ...

    def match_and_rewrite(self, op: TensorOp, rewriter: PatternRewriter, /) -> None:
        if (result := self.expand(op, Expander(op, rewriter))) is not None:
            rewriter.replace(op, [], [result])
