"""Making one table of 256 entries out of several ops on one 8-bit tensor."""

from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from qnnc import reference
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.tensors import (
    Array,
    constant_value,
    dtype_of,
    every_value,
    scalar_value,
    shape_of,
)
from qnnc.transforms.expansion.expander import Expander, Expansion

_Cheap = qnn.RequantizeOp | qnn.AdditiveOp | nn.MaximumOp | nn.MinimumOp
"""These cost less than a lookup. They join a table only for a product, a sum or a table op."""
_DEPTH = 4
"""How many of those in a row."""


class _Lookup(NamedTuple):
    table: Array
    stored: SSAValue


class MergeIntoTable(Expansion):
    """f(g(x), x) -> table[x]. SiLU and hard swish, which are `x * g(x)`, become one lookup."""

    root = qnn.BinaryOp | qnn.TableOp | _Cheap

    def expand(self, op: TensorOp, emit: Expander) -> SSAValue | None:
        depth = _DEPTH if isinstance(op, qnn.BinaryOp | qnn.TableOp) else 0
        if (lookup := _merged(op, depth)) is None:
            return None
        if all(each is lookup.stored or scalar_value(each) is not None for each in op.operands):
            return None  # it has merged with nothing
        table = emit.constant(lookup.table, lookup.table.dtype)
        return emit(nn.GatherOp(table, lookup.stored, axis=0))


def _merged(op: TensorOp, depth: int) -> _Lookup | None:
    """The op, with what computes its operands, if they all come from one 8-bit tensor."""
    values = {each: scalar for each in op.operands if (scalar := scalar_value(each)) is not None}
    lookups: dict[SSAValue, _Lookup] = {}
    for each in op.operands:
        if each not in values:
            if (lookup := _as_lookup(each, depth)) is None:
                return None
            lookups[each] = lookup
    if len(sources := {each.stored for each in lookups.values()}) != 1:
        return None
    (stored,) = sources
    if shape_of(stored) != shape_of(op.result) or not _is_byte(op.result):
        return None
    values |= {each: lookup.table for each, lookup in lookups.items()}
    (table,) = reference.evaluate(op, [values[each] for each in op.operands])
    return _Lookup(table, stored)


def _as_lookup(value: SSAValue, depth: int) -> _Lookup | None:
    """A value that another op needs too stands for itself."""
    op = value.owner
    if value.has_one_use() and isinstance(op, nn.GatherOp):
        table = constant_value(op.input)
        if table is not None and table.shape == (256,) and _is_byte(op.indices):
            return _Lookup(table, op.indices)
    is_taken = depth and value.has_one_use()
    if is_taken and isinstance(op, _Cheap) and (lookup := _merged(op, depth - 1)):
        return lookup
    return _Lookup(every_value(dtype_of(value)), value) if _is_byte(value) else None


def _is_byte(value: SSAValue) -> bool:
    return dtype_of(value) in (np.int8, np.uint8)
