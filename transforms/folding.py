"""Computing at compile time what depends on no input."""

from dataclasses import dataclass
from math import prod

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    PatternRewriter,
)

from qnnc import reference
from qnnc.artifact.limits import Allowance
from qnnc.artifact.sizes import is_fixed
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.nn.window import WindowOp
from qnnc.dialects.tensors import Array, constant_op, constant_value, dtype_of, shape_of
from qnnc.transforms.settled_steering import fold_steering
from qnnc.transforms.size_arithmetic import fold_sizes
from qnnc.transforms.worklist import apply_rules

_MayDoNothing = (
    nn.ReshapeOp
    | nn.TransposeOp
    | nn.SliceOp
    | nn.CastOp
    | nn.BroadcastOp
    | nn.PadOp
    | nn.ConcatenateOp
    | nn.InterleaveOp
)
_Rounding = (
    nn.AttentionOp
    | nn.UnaryOp
    | nn.PowerOp
    | nn.ReduceOp
    | nn.SoftmaxOp
    | nn.Product
    | nn.AvgPool2DOp
)
_Exact = nn.FloorOp | nn.RoundOp | nn.AbsOp | nn.SqrtOp
_Known = nn.SizesOp | arith.ConstantOp
_MOST_STEPS = 2**28
_STEPS_OF_MATRICES = 16
"""An integer matrix product makes so many products in the time of a step."""
_STEPS_PER_TAP = 4096
"""What a few calls of NumPy cost, in elements."""


def _evaluated(op: TensorOp, allowance: Allowance | None) -> Array | None:
    """The op's result, if all its operands are constants."""
    operands = [constant_value(operand) for operand in op.operands]
    known = [operand for operand in operands if operand is not None]
    if len(known) < len(operands) or not is_fixed(*shape_of(op.result)):
        return None
    if "where" in op.properties or (isinstance(op, nn.SizesOp) and not is_fixed(*op.values.flat)):
        return None
    allowance = allowance or Allowance(sum(each.nbytes for each in known))
    allowance.check(shape_of(op.result), dtype_of(op.result).itemsize)
    if _is_slow(op):
        return None
    allowance.spend(shape_of(op.result), dtype_of(op.result).itemsize)
    return reference.evaluate(op, known)[0]


def _is_slow(op: TensorOp) -> bool:
    """Whether it is better left to the generated code than to the reference."""
    steps = prod(shape_of(op.result))
    if isinstance(op, nn.Product):
        steps *= shape_of(op.input)[op.INPUT_REDUCED_AXIS]
    if isinstance(op, qnn.QuantizedProduct) and not isinstance(op, WindowOp):
        steps //= _STEPS_OF_MATRICES
    if isinstance(op, WindowOp):
        *planes, height, width = shape_of(op.operands[0])
        margin = max(*op.window.padding, *op.window.strides)
        padded = prod(planes) * (height + 3 * margin) * (width + 3 * margin)
        steps = padded + prod(op.window.kernel) * (steps + _STEPS_PER_TAP)
    return isinstance(op, nn.Product | WindowOp) and steps > _MOST_STEPS


def fold(op: TensorOp, allowance: Allowance | None = None) -> Operation | SSAValue | None:
    """A new constant or `nn.sizes`, or the existing value, that `op` is equal to.

    Without an allowance for the whole model, the op has one of its own.
    """
    if is_identity(op):
        return op.operands[0]
    # Dequantized weights stay as they are, for their product to take the integers.
    if isinstance(op, qnn.DequantizeOp | qnn.DequantizeBlocksOp | qnn.PackedDenseOp):
        return None
    if isinstance(op, nn.DecodeOp) and op.lazy is not None:
        return None
    if not all(isinstance(operand.owner, _Known) for operand in op.operands):
        return None
    array = _evaluated(op, allowance)
    return fold_sizes(op) if array is None else constant_op(array)


def is_identity(op: TensorOp) -> bool:
    if not isinstance(op, _MayDoNothing) or op.operands[0].type != op.result.type:
        return False
    if isinstance(op, nn.TransposeOp):
        return op.permutation.get_values() == tuple(range(len(shape_of(op.input))))
    return not isinstance(op, nn.SliceOp) or all(step > 0 for step in op.steps.get_values())


def insert_folded(builder: Builder, op: TensorOp, allowance: Allowance | None = None) -> SSAValue:
    """Insert a new op, or else what it folds to."""
    folded = fold(op, allowance)
    if folded is None:
        return builder.insert(op).result
    op.erase()
    return folded if isinstance(folded, SSAValue) else builder.insert(folded).results[0]


def _is_approximate(op: TensorOp) -> bool:
    """Whether the reference and generated code may round differently.

    Fixing a size turns run-time values into constants, and that must not change a result.
    """
    return (
        isinstance(op, _Rounding) and not isinstance(op, _Exact) and dtype_of(op.result).kind == "f"
    )


@dataclass
class Fold:
    root = TensorOp
    allowance: Allowance | None = None

    def match_and_rewrite(self, op: TensorOp, rewriter: PatternRewriter) -> None:
        folded = None if _is_approximate(op) else fold(op, self.allowance)
        if isinstance(folded, SSAValue):
            rewriter.replace(op, [], [folded])
        elif folded is not None:
            rewriter.replace(op, folded)


class _FoldDynamicQuantize:
    root = qnn.DynamicQuantizeOp

    def match_and_rewrite(self, op: qnn.DynamicQuantizeOp, rewriter: PatternRewriter) -> None:
        if (input := constant_value(op.input)) is not None:
            constants = [*map(constant_op, reference.evaluate(op, [input]))]
            rewriter.replace(op, constants, [each.result for each in constants])


@dataclass(frozen=True)
class FoldConstants(ModulePass):
    """Replace ops on constants by their results, and erase unused ops.

    A branch on a constant becomes its taken side, and a size that a constant decides is fixed.
    """

    name = "fold-constants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        read = (constant_value(operand) for each in op.walk() for operand in each.operands)
        allowance = Allowance(sum(array.nbytes for array in read if array is not None))
        patterns = Fold(allowance), _FoldDynamicQuantize()
        apply_rules(op, patterns)
        while fold_steering(op):
            apply_rules(op, patterns)
