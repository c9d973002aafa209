"""What a run says when a check of its sizes fails. Sizes here have their own names."""

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from qnnc.artifact.sizes import MAX_SIZE, OR_0, spell_condition, symbol, symbols_of, unmarked
from qnnc.artifact.steering import STRAY, Message
from qnnc.dialects.base import NODE
from qnnc.dialects.nn import RequireOp


def _place(op: Operation) -> str:
    node = op.attributes.get(NODE)
    return f"node {node.data!r}: " if isinstance(node, StringAttr) else ""


def broken_condition(op: Operation, condition: int) -> Message:
    if isinstance(op, RequireOp) and op.reason is not None:
        return (f"{_place(op)}{op.reason.data}",)
    condition = unmarked(condition)
    parts, text = list[str](), f"{_place(op)}the model needs {spell_condition(condition)}, but "
    for name in sorted(symbols_of(condition)):
        parts += f"{text}{name} is ", str(symbol(name))
        text = " and "
    return tuple(parts) or (text.removesuffix(", but "),)


def valid_size(op: Operation, name: str) -> tuple[int, Message]:
    """The least that a size which the op decides may be."""
    lowest = int(not name.endswith(OR_0))
    text = f"{_place(op)}a size must be from {lowest} to {MAX_SIZE}, but the data makes it "
    return lowest, (text, str(unmarked(symbol(name))))


def stray_index(op: Operation, first: int, last: int) -> Message:
    ends = str(unmarked(first)), " to ", str(unmarked(last))
    return f"{_place(op)}index ", str(symbol(STRAY)), " is out of range; it must be from ", *ends
