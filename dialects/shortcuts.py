"""Making, copying and freeing ops at a fraction of xDSL's cost.

A compile makes some hundred thousand ops, and drops nearly all of them again. This is the only file
that touches xDSL's private fields, and what it makes is ordinary IR.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from xdsl.dialects.builtin import UNKNOWN_LOC, DenseArrayBase, i32
from xdsl.ir import (
    Attribute,
    Block,
    BlockArgument,
    Operation,
    OpResult,
    Region,
    SSAValue,
    SSAValues,
    Use,
)

VALUES = frozenset({OpResult, BlockArgument})
"""The classes of a value. `isinstance` is slow for xDSL's, which are abstract."""

_Op = TypeVar("_Op", bound=Operation)


class _Values(SSAValues[Any]):
    """Quicker to index."""

    def __getitem__(self, index: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        found = tuple.__getitem__(self, index)
        return _Values(found) if type(index) is slice else found


_NO_VALUES = _Values()


def create(
    kind: type[_Op],
    operands: Iterable[SSAValue] = (),
    types: Sequence[Attribute] = (),
    properties: Mapping[str, Attribute] = {},
    regions: Sequence[Block] = (),
) -> _Op:
    """As `kind.create`. Each region is given as its one block."""
    initialize(op := object.__new__(kind), operands, types, properties)
    for block in regions:
        op.add_region(Region(block))
    return op


def initialize(
    op: Operation,
    operands: Iterable[SSAValue],
    types: Sequence[Attribute],
    properties: Mapping[str, Attribute],
) -> None:
    """As `Operation.__init__`."""
    op._operands, uses = _Values(operands), ()
    for operand in op._operands:
        use = Use(op, len(uses), None, operand.first_use)
        if use._next_use is not None:
            use._next_use._prev_use = use
        operand.first_use = use
        uses += (use,)
    op._operand_uses = uses
    if len(types) == 1:
        op.results = _Values((OpResult(types[0], op, 0),))
    else:
        op.results = _Values([OpResult(type, op, index) for index, type in enumerate(types)])
    op.properties, op.attributes, op.location = {**properties}, {}, UNKNOWN_LOC
    for name, default in _default_properties(type(op)):
        op.properties.setdefault(name, default)


@cache
def _default_properties(kind: type[Operation]) -> list[tuple[str, Attribute]]:
    return [*kind.create().properties.items()]


@cache
def segment_sizes(*counts: int) -> Attribute:
    """The `operandSegmentSizes` of an op with several lists of operands."""
    return DenseArrayBase.from_list(i32, counts)


def new_block(types: Iterable[Attribute]) -> Block:
    """As `Block(arg_types=types)`, which runs an import statement for each argument."""
    block = Block()
    block._args = tuple(BlockArgument(type, block, n, UNKNOWN_LOC) for n, type in enumerate(types))
    return block


def append(block: Block, op: Operation) -> Any:
    """Add a new op to the end of a block, and return its first result if it has one."""
    last = op._prev_op = block._last_op
    if last is None:
        block._first_op = op
    else:
        last._next_op = op
    op.parent, block._last_op = block, op
    for result in op.results:
        return result


def copy(op: _Op, values: dict[SSAValue, SSAValue]) -> _Op:
    """As `op.clone(values)`, for structured code, and without the values' names."""
    blocks = [new_block(region.block.arg_types) for region in op.regions if region.blocks]
    for new, region in zip(blocks, op.regions, strict=False):
        values.update(zip(region.block.args, new.args, strict=True))
        for nested in ops_in(region.block):
            append(new, copy(nested, values))
    operands = [values.get(each, each) for each in op._operands]
    made = create(type(op), operands, [each.type for each in op.results], op.properties, blocks)
    for _ in op.regions[len(blocks) :]:
        made.add_region(Region())
    made.attributes.update(op.attributes)
    values.update(zip(op.results, made.results, strict=True))
    return made


def ops_in(block: Block) -> list[Operation]:
    ops: list[Operation] = []
    op = block._first_op
    while op is not None:
        ops.append(op)
        op = op._next_op
    return ops


def nested_ops(root: Operation) -> list[Operation]:
    """As `list(root.walk())`."""
    ops = [root]
    for block in (block for region in root.regions for block in region.blocks):
        for op in ops_in(block):
            ops += nested_ops(op) if op.regions else (op,)
    return ops


def discard(op: Operation) -> None:
    """Erase an op and take it apart, so that its memory and its weights are free at once.

    An op that is merely erased is a cycle. Collecting those took a fifth of a compile.
    """
    if op.parent is not None:
        op.parent.detach_op(op)
    _take_apart(op)


def replace_op(op: Operation, *others: Operation) -> None:
    """Of an op without results."""
    assert op.parent is not None
    op.parent.insert_ops_before(others, op)
    discard(op)


def discard_block(block: Block) -> None:
    op = block._first_op
    block._first_op = block._last_op = block._prev_block = block.parent = None
    block._args = ()
    while op is not None:
        _take_apart(op)
        op.parent = op._prev_op = None
        op._next_op, op = None, op._next_op


def _take_apart(op: Operation) -> None:
    for operand, use in zip(op._operands, op._operand_uses, strict=False):
        operand.remove_use(use)
        use._prev_use = use._next_use = None
    op._operands = op.results = _NO_VALUES
    op._operand_uses = ()
    op.properties.clear()
    if op._successors:
        op.successors = ()
    if op.regions:
        for block in [block for region in op.regions for block in region.blocks]:
            discard_block(block)
        op.regions = ()
