"""Weights that each run decodes: no more of them than it reads, and no sooner."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import constant_value, dtype_of, shape_of
from qnnc.transforms.rewriting import Rewrite, Rule, rebuilt
from qnnc.transforms.to_integer.movement_ops import Layout, gathered_axis
from qnnc.transforms.to_integer.preconditions import real_constant

_Elementwise = nn.DecodeOp | nn.EncodeOp | nn.CastOp | nn.MulOp | nn.SubtractOp
_DEPTH = 10
"""More than the ops that one DequantizeLinear and a few moves become."""


def _is_lazy(value: SSAValue, depth: int = _DEPTH) -> bool:
    """Whether it would be a constant, but for a lazy `nn.decode`."""
    op = value.owner
    if not depth or not isinstance(op, _Elementwise | Layout | nn.SliceOp):
        return False
    computed = [each for each in op.operands if constant_value(each) is None]
    if not computed:
        return isinstance(op, nn.DecodeOp) and op.lazy is not None
    return all(_is_lazy(each, depth - 1) for each in computed)


def gather_before_decoding(op: nn.GatherOp, rewrite: Rewrite) -> SSAValue | None:
    """gather(f(a, b)) -> f(gather(a), gather(b)), for the rows of a table."""
    source, table, result = op.input.owner, shape_of(op.input), shape_of(op.result)
    if gathered_axis(op) or len(result) < len(table) or not _is_lazy(op.input):
        return None

    def rows(value: SSAValue) -> SSAValue:
        return rewrite.emit(nn.GatherOp(value, op.indices, 0), op)

    if isinstance(source, nn.ReshapeOp) and shape_of(source.input)[:1] == table[:1]:
        return rewrite.emit(nn.ReshapeOp(rows(source.input), result), source)
    if not isinstance(source, _Elementwise):
        return None
    operands = [
        rows(each) if len(shape := shape_of(each)) == len(table) and shape[0] == table[0] else each
        for each in source.operands
    ]
    return rewrite.emit(rebuilt(source, operands, result, dtype_of(op.result)), source)


def quantize_now(op: qnn.QuantizeOp | qnn.QuantizeBlocksOp, rewrite: Rewrite) -> SSAValue | None:
    """Integers are small too, and a product is faster if they are constant."""
    if not _is_lazy(op.input) or (weights := real_constant(op.input, _DEPTH)) is None:
        return None
    operands = rewrite.constant(weights), *op.operands[1:]
    return rewrite.emit(rebuilt(op, operands, weights.shape, dtype_of(op.result)), op)


def delay_decoding(module: ModuleOp) -> None:
    """Files often dequantize all their weights first, and the arena would hold them all."""
    ops = list(module.walk())
    if not any(isinstance(op, nn.DecodeOp) and op.lazy is not None for op in ops):
        return
    for op in reversed(ops):
        if len(op.results) == 1 and _is_lazy(op.results[0]) and (first := _first_user(op)):
            block = op.parent_block()
            assert block is not None
            block.insert_op_before(block.detach_op(op), first)


def _first_user(op: Operation) -> Operation | None:
    """In its own block: the op that reads it, or that holds one which does."""
    block = op.parent_block()
    assert block is not None
    users = {block.find_ancestor_op_in_block(use.operation) for use in op.results[0].uses}
    following = op.next_op
    while following is not None and following not in users:
        following = following.next_op
    return following


RULES = [
    Rule(nn.GatherOp, gather_before_decoding),
    Rule(qnn.QuantizeOp | qnn.QuantizeBlocksOp, quantize_now),
]
