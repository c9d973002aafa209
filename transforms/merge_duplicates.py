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
from qnnc.dialects.tensors import ACCUMULATORS, FLOAT32, dtype_of, shape_of

# A dequantize is not among them: it costs least when each consumer fuses its own.
_Shared = (
    qnn.QuantizeOp
    | qnn.DynamicQuantizeOp
    | qnn.RequantizeOp
    | nn.ReshapeOp
    | nn.TransposeOp
    | nn.SliceOp
)
_InBlocks = nn.PadOp | nn.AbsOp | nn.ReduceMaxOp | nn.DivideOp
"""With those, these quantize the input of a product with packed weights."""
_Counting = nn.SizesOp | nn.RangeOp | nn.CastOp | nn.BinaryOp | nn.CheckIndicesOp
"""On 32 bits or more, these work out the positions that each layer of a decoder needs."""

_LARGEST_PARAMETER = 2**14


def merge_duplicates(module: ModuleOp) -> bool:
    """Replace each conversion, move or position by an equal earlier one. Says whether any was."""
    first: dict[Hashable, Operation] = {}
    changed = False
    for op in [op for op in module.walk() if _is_shared(op)]:
        operands = tuple(map(_identity, op.operands))
        key = op.parent, op.name, operands, frozenset(op.properties.items()), op.result_types
        if (earlier := first.setdefault(key, op)) is not op:
            Rewriter.replace_op(op, [], earlier.results)
            changed = True
    return changed


def _is_shared(op: Operation) -> bool:
    if isinstance(op, _InBlocks) and dtype_of(op.result) == FLOAT32:
        return True
    if isinstance(op, _Counting):
        return dtype_of(op.result) in ACCUMULATORS and len(shape_of(op.result)) <= 2
    return isinstance(op, _Shared)


def _identity(value: SSAValue) -> Hashable:
    """Files repeat their scales and zero points, so small constants count by their contents."""
    if isinstance(value.owner, arith.ConstantOp) and prod(shape_of(value)) <= _LARGEST_PARAMETER:
        return value.owner.value
    return value
