"""What the rules share: how one is applied, and the preconditions that several have."""

from collections.abc import Callable
from dataclasses import dataclass
from types import UnionType
from typing import Any

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from qnnc.dialects import qnn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.program import inherit_node
from qnnc.dialects.tensors import NARROW_INTEGERS, Array, constant_op, constant_value, dtype_of
from qnnc.transforms.folding import insert_folded

STAYS_FLOAT = "stays_float"


class Declined(Exception):
    """A precondition failed, so `op` stays float."""

    def __init__(self, op: Operation, reason: str) -> None:
        super().__init__(reason)
        self.op = op


@dataclass(frozen=True)
class Rewrite:
    """Inserts ops before the matched one, folded and named after the node they stand for."""

    rewriter: PatternRewriter

    def emit(self, op: TensorOp, origin: Operation) -> SSAValue:
        inherit_node(op, origin)
        return insert_folded(self.rewriter, op)

    def constant(self, array: Array) -> SSAValue:
        return self.rewriter.insert(constant_op(array)).result


@dataclass
class Rule(RewritePattern):
    """Replaces an op of type `root` by what `rewrite` returns. Rules check first, then emit."""

    root: type[TensorOp] | UnionType
    rewrite: Callable[[Any, Rewrite], SSAValue | None]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op, self.root):
            return
        try:
            with np.errstate(all="ignore"):
                replacement = self.rewrite(op, Rewrite(rewriter))
        except Declined as declined:
            declined.op.attributes[STAYS_FLOAT] = StringAttr(str(declined))
            return
        if replacement is not None:
            rewriter.replace(op, [], [replacement])


def dequantized(value: SSAValue) -> qnn.DequantizeOp | None:
    """The op that makes `value` from an 8-bit or 16-bit tensor, if there is one."""
    op = value.owner
    return (
        op if isinstance(op, qnn.DequantizeOp) and dtype_of(op.input) in NARROW_INTEGERS else None
    )


def is_normal(values: Array) -> Array:
    """Where a float32 is finite, and large enough to have its full precision."""
    return np.isfinite(values) & (abs(values) >= np.finfo(np.float32).tiny)


def require_positive(op: Operation, scale: SSAValue) -> None:
    """Only a positive scale keeps the order of values."""
    values = constant_value(scale)
    if values is None or not (np.isfinite(values) & (values > 0)).all():
        raise Declined(op, "its scale is not known to be positive")


def require_multiplier(op: Operation, scale: SSAValue, output_scale: SSAValue) -> None:
    """Integer ops multiply by the ratio of two scales, which float32 must be able to hold."""
    source, output = constant_value(scale), constant_value(output_scale)
    if source is None or output is None:
        return
    if not (is_normal(source / output) | ((source == 0) & is_normal(output))).all():
        raise Declined(op, "the ratio of its scales is outside float32's normal range")


def common_axis(op: Operation, *axes: int | None) -> int | None:
    distinct = {axis for axis in axes if axis is not None}
    if len(distinct) > 1:
        raise Declined(op, f"its parameters lie along different axes, {sorted(distinct)}")
    return next(iter(distinct), None)
