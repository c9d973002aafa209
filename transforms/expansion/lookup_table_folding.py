"""Folding what follows a table of 256 entries into the table."""

import numpy as np
from xdsl.ir import SSAValue

from qnnc import reference
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.tensors import Array, constant_value, dtype_of, shape_of
from qnnc.transforms.expansion.expander import Expander, Expansion


class MergeIntoTable(Expansion):
    """f(table[x], x) -> another table[x]. SiLU, `x * sigmoid(x)`, thus becomes one lookup."""

    root = qnn.MulOp | qnn.AdditiveOp | qnn.TableOp | qnn.RequantizeOp | nn.MaximumOp | nn.MinimumOp

    def expand(self, op: TensorOp, emit: Expander) -> SSAValue | None:
        lookups = {each: found for each in op.operands if (found := _lookup(each))}
        if not lookups or dtype_of(op.result).itemsize != 1:
            return None
        (_, stored), *_ = lookups.values()
        values = {each: table for each, (table, index) in lookups.items() if index is stored}
        values[stored] = np.arange(256, dtype=np.uint8).view(dtype_of(stored))
        for each in op.operands:
            if (constant := constant_value(each)) is not None and constant.size == 1:
                values[each] = constant.reshape(())
        if not values.keys() >= {*op.operands} or shape_of(stored) != shape_of(op.result):
            return None
        (table,) = reference.evaluate(op, [values[each] for each in op.operands])
        return emit(nn.GatherOp(emit.constant(table, table.dtype), stored, axis=0))


def _lookup(value: SSAValue) -> tuple[Array, SSAValue] | None:
    """The table and the 8-bit index, if nothing else needs this lookup."""
    if not isinstance(op := value.owner, nn.GatherOp) or not value.has_one_use():
        return None
    table = constant_value(op.input)
    if table is None or table.shape != (256,) or dtype_of(op.indices).itemsize != 1:
        return None
    return table, op.indices
