"""Computing only once what several consumers each ask for.

xDSL's `cse` tells ops apart by the names of their nodes, and hashes every weight.
"""

from collections.abc import Hashable
from math import prod

from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import shape_of

# A dequantize is not among them: it costs least when each consumer fuses its own.
_Shared = (
    qnn.QuantizeOp
    | qnn.DynamicQuantizeOp
    | qnn.RequantizeOp
    | nn.ReshapeOp
    | nn.TransposeOp
    | nn.SliceOp
)

_LARGEST_PARAMETER = 2**14


def merge_duplicates(module: ModuleOp) -> bool:
    """Replace each conversion or move by an earlier one that is equal. Says whether any was."""
    first: dict[Hashable, Operation] = {}
    changed = False
    for op in [op for op in module.walk() if isinstance(op, _Shared)]:
        operands = tuple(map(_identity, op.operands))
        key = op.parent, op.name, operands, frozenset(op.properties.items()), op.result_types
        if (earlier := first.setdefault(key, op)) is not op:
            Rewriter.replace_op(op, [], earlier.results)
            changed = True
    return changed


def _identity(value: SSAValue) -> Hashable:
    """Files repeat their scales and zero points, so small constants count by their contents."""
    if isinstance(value.owner, arith.ConstantOp) and prod(shape_of(value)) <= _LARGEST_PARAMETER:
        return value.owner.value
    return value
