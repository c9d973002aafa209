"""Which ops stayed float, and why."""

from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.program import NODE, describe
from qnnc.dialects.tensors import constant_value, dtype_of
from qnnc.errors import ModelError
from qnnc.transforms.rewriting import STAYS_FLOAT
from qnnc.transforms.to_integer.float_paths import only_feeds
from qnnc.transforms.to_integer.movement_ops import Movement
from qnnc.transforms.to_integer.preconditions import dequantized

_Dequantize = qnn.DequantizeOp | qnn.DequantizeBlocksOp
_Quantize = qnn.QuantizeOp | qnn.QuantizeBlocksOp
_MOST_LINES = 20


def is_float_product(op: Operation) -> bool:
    is_packed = isinstance(op, qnn.PackedDenseOp) and not op.input_scale
    return is_packed or isinstance(op, nn.FloatProduct)


def why_float(op: Operation) -> str:
    """Why an op computes in float, once the pass has run."""
    if isinstance(reason := op.attributes.get(STAYS_FLOAT), StringAttr):
        return reason.data
    if isinstance(op, qnn.PackedDenseOp):
        return (
            f"its weights operand is {'not quantized' if op.has_floats else 'quantized in blocks'}"
        )
    if _rounds_dequantize(op):
        return "it rounds its result to 16 bits; export the model with float32 scales"
    inputs = [
        operand
        for operand in op.operands
        if dtype_of(operand).kind == "f" and constant_value(operand) is None
    ]
    if any(dequantized(input) is None for input in inputs):
        return "its input is not quantized"
    if not all(only_feeds(result, _Quantize, Movement) for result in op.results):
        return "its result is not quantized"
    return "it has no integer form"


def _rounds_dequantize(op: Operation) -> bool:
    if not isinstance(op, nn.CastOp | nn.EncodeOp):
        return False
    if not isinstance(source := op.input.owner, _Dequantize):
        return False
    return NODE in op.attributes and op.attributes[NODE] == source.attributes.get(NODE)


def refuse_float_leftovers(module: ModuleOp) -> None:
    """One line for each node. Products and failed preconditions come first."""

    def is_minor(op: Operation) -> bool:
        return not is_float_product(op) and STAYS_FLOAT not in op.attributes

    by_node: dict[object, Operation] = {}
    for op in sorted(_float_leftovers(module), key=is_minor):
        by_node.setdefault(op.attributes.get(NODE, op), op)
    lines = [f"{describe(op)}: {why_float(op)}" for op in by_node.values()]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"and {len(lines) - _MOST_LINES} more; see `qnnc inspect`"]
    if lines:
        raise ModelError("\n  ".join([f"{len(by_node)} op(s) stay float:", *lines]))


def _float_leftovers(module: ModuleOp) -> list[Operation]:
    """Each float product, and each float op on a path from a dequantize to a quantize."""
    ops = [op for op in module.walk() if isinstance(op, TensorOp)]

    after_dequantize: set[object] = set()
    for op in ops:
        if isinstance(op, _Dequantize) or (
            not isinstance(op, _Quantize) and not after_dequantize.isdisjoint(_producers(op))
        ):
            after_dequantize.add(op)
    before_quantize: set[object] = set()
    for op in reversed(ops):
        if isinstance(op, _Quantize) or (
            not isinstance(op, _Dequantize) and not before_quantize.isdisjoint(_users(op))
        ):
            before_quantize.add(op)

    def is_leftover(op: TensorOp) -> bool:
        if isinstance(op, _Quantize):
            return isinstance(op.input.owner, _Dequantize)
        if isinstance(op, qnn.PackedDenseOp):
            return is_float_product(op)
        is_float = any(dtype_of(value).kind == "f" for value in (*op.operands, op.result))
        is_between = op in after_dequantize and op in before_quantize
        return is_float_product(op) or (is_float and is_between)

    return [op for op in ops if is_leftover(op)]


def _producers(op: TensorOp) -> Iterable[object]:
    return (operand.owner for operand in op.operands)


def _users(op: TensorOp) -> Iterable[object]:
    return (use.operation for use in op.result.uses)
