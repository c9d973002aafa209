"""Rewrites written as plain functions, which check first and then emit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import UnionType
from typing import Any, TypeVar

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
)

from qnnc.dialects.base import TensorOp
from qnnc.dialects.program import inherit_node
from qnnc.dialects.tensors import Array, DType, Shape, constant_op, tensor_type
from qnnc.transforms.folding import insert_folded

STAYS_FLOAT = "stays_float"

_Op = TypeVar("_Op", bound=TensorOp)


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
class Rule:
    """Replaces an op of type `root` by what `rewrite` returns. Rules check first, then emit."""

    root: type[TensorOp] | UnionType
    rewrite: Callable[[Any, Rewrite], SSAValue | None]
    is_last_resort: bool = False
    """Whether its reason for declining says less than that of a rule tried before it."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        try:
            with np.errstate(all="ignore"):
                replacement = self.rewrite(op, Rewrite(rewriter))
        except Declined as declined:
            if not (self.is_last_resort and STAYS_FLOAT in declined.op.attributes):
                declined.op.attributes[STAYS_FLOAT] = StringAttr(str(declined))
            return
        if replacement is not None:
            rewriter.replace(op, [], [replacement])


def rebuilt(
    op: _Op, operands: Sequence[SSAValue], shape: Shape, dtype: DType, **properties: Attribute
) -> _Op:
    """A new op like `op`, with other operands and another result type."""
    return type(op).create(
        operands=operands,
        result_types=[tensor_type(shape, dtype)],
        properties={**op.properties, **properties},
    )
