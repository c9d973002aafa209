"""Attention, and its cache. Their tensors are batch x heads x tokens x features."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import I64, DenseArrayBase, Float32Type, FloatAttr, TensorType, f32
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, opt_prop_def, prop_def

from qnnc.dialects.base import (
    TYPES,
    TensorOp,
    broadcast_shapes,
    check_dtype,
    check_rank,
    read_stated_sizes,
    require,
    require_equal,
    stated_sizes,
    with_extent,
)
from qnnc.dialects.tensors import FLOAT32, Shape, shape_of

_POSITION = np.dtype(np.int32)


def _by_head(role: str, value: SSAValue, *expected: int | None) -> Shape:
    check_dtype(role, value, [FLOAT32])
    shape = check_rank(role, value, 4, "batch, heads, tokens, features")
    for axis, (size, wanted) in enumerate(zip(shape, expected, strict=False)):
        if wanted is not None:
            require_equal(
                size, wanted, f"axis {axis} of {role} must have size {wanted}, not {size}"
            )
    return shape


def _check_broadcast(role: str, value: SSAValue, dtype: np.dtype, to: Shape) -> None:
    check_dtype(role, value, [dtype])
    shape = shape_of(value)
    require(broadcast_shapes(shape, to) == to, f"{role} of shape {shape} must broadcast to {to}")


@irdl_op_definition
class AttentionOp(TensorOp):
    """For each query, the mean of the values, weighted by the softmax of its keys' scores.

    A query sees the keys from its `first` to before its `end`, which broadcast to batch x queries.
    A score is `cap * tanh(scale * (query . key) / cap) + bias`, or lacks the cap or the bias. Each
    head has one more key, whose score is its `sink` and whose value is 0. If all scores are minus
    infinity, the result is 0. Keys and values may have fewer heads, each for a run of the others.

    Each sum is taken in order. So a result depends neither on the other queries nor on the keys
    that it does not see, as long as the values that any query sees are finite.
    """

    name = "nn.attention"
    MOST_FEATURES: ClassVar = 4096

    queries = operand_def(TensorType)
    keys = operand_def(TensorType)
    values = operand_def(TensorType)
    first = operand_def(TensorType)
    end = operand_def(TensorType)
    sink = operand_def(TensorType)
    bias = opt_operand_def(TensorType)
    scale = prop_def(FloatAttr[Float32Type])
    cap = opt_prop_def(FloatAttr[Float32Type])

    assembly_format = (
        "$queries `,` $keys `,` $values `from` $first `to` $end `sink` $sink (`bias` $bias^)? "
        "`scale` $scale (`cap` $cap^)?" + TYPES
    )

    def __init__(self, *operands: SSAValue | None, scale: float, cap: float = 0) -> None:
        capped = FloatAttr(cap, f32) if cap else None
        super().__init__(operands, FLOAT32, scale=FloatAttr(scale, f32), cap=capped)

    def infer_shape(self) -> Shape:
        batch, heads, queries, depth = _by_head("queries", self.queries)
        _, shared, keys, _ = _by_head("keys", self.keys, batch, None, None, depth)
        *_, width = _by_head("values", self.values, batch, shared, keys)
        check_dtype("result", self.result, [FLOAT32])
        require(int(heads) % int(shared) == 0, f"{heads} heads cannot share {shared} of keys")
        require(
            max(int(depth), int(width)) <= self.MOST_FEATURES,
            f"a head has at most {self.MOST_FEATURES} features, not {depth} and {width}",
        )
        _check_broadcast("first", self.first, _POSITION, (batch, queries))
        _check_broadcast("end", self.end, _POSITION, (batch, queries))
        _check_broadcast("sink", self.sink, FLOAT32, (heads,))
        if self.bias:
            _check_broadcast("bias", self.bias, FLOAT32, (batch, heads, queries, keys))
        return batch, heads, queries, width


@irdl_op_definition
class AppendOp(TensorOp):
    """For each sequence, the tokens of `past` before its `start`, then those of `new`, then zeros.

    A start is clamped to the past's length, and the tokens end where `shape` does.
    """

    name = "nn.append"

    past = operand_def(TensorType)
    new = operand_def(TensorType)
    start = operand_def(TensorType)
    shape = prop_def(DenseArrayBase[I64])

    assembly_format = "$past `,` $new `at` $start `to` $shape" + TYPES

    def __init__(self, past: SSAValue, new: SSAValue, start: SSAValue, capacity: int) -> None:
        shape = with_extent(shape_of(new), 2, capacity)
        super().__init__([past, new, start], FLOAT32, shape, shape=stated_sizes(shape))

    def change_sizes(self, change: Callable[[int], int]) -> None:
        self.shape = stated_sizes(shape_of(self.result))

    def infer_shape(self) -> Shape:
        batch, heads, _, width = _by_head("new", self.new)
        _by_head("past", self.past, batch, heads, None, int(width))
        _check_broadcast("start", self.start, _POSITION, (batch,))
        check_dtype("result", self.result, [FLOAT32])
        shape = read_stated_sizes(self.shape, self.result)
        require(len(shape) == 4, f"the shape must have rank 4, not be {shape}")
        return batch, heads, shape[2], width
