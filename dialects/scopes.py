"""The blocks of a model's function, and what holds of the sizes in each."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, repeat

from xdsl.dialects import scf
from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from qnnc.artifact.sizes import has_quotients, is_fixed, may_be_0, parse_size, symbols_of
from qnnc.artifact.steering import Decided, Steering
from qnnc.artifact.upper_bounds import UpperBound, upper_bound, whole_units
from qnnc.dialects.base import MAX_ELEMENTS, TensorOp, require
from qnnc.dialects.nn import control
from qnnc.dialects.nn.shapes import SliceOp
from qnnc.dialects.shortcuts import ops_in
from qnnc.dialects.tensors import Shape, dtype_of, element_count, shape_of, tensor_type

BRANCHING = frozenset({control.IfOp, control.LoopOp, scf.IfOp, scf.WhileOp})
STEERING = frozenset({control.IfOp, control.LoopOp, control.DecideSizeOp, control.RequireOp})


def inner_blocks(op: Operation) -> list[Block]:
    """Of a branch or a loop."""
    return [block for each in op.regions for block in each.blocks] if type(op) in BRANCHING else []


def steps_in(block: Block) -> list[Operation]:
    """Its ops, and those of its branches and loops, in order."""
    steps: list[Operation] = []
    for op in ops_in(block):
        steps.append(op)
        if op.regions:
            steps += (each for inner in inner_blocks(op) for each in steps_in(inner))
    return steps


def blocks_in(block: Block) -> list[Block]:
    """Itself, and those of its branches and loops, the innermost first."""
    inner = (each for op in ops_in(block) if op.regions for each in inner_blocks(op))
    return [*(each for outer in inner for each in blocks_in(outer)), block]


def conditions_of(op: Operation) -> list[int]:
    """Sizes that must not be negative when an op of the qnn stage is reached."""
    if isinstance(op, TensorOp | control.RequireOp | control.LoopOp):
        stated = op.conditions()
    else:
        stated = []
    # What a branch or a loop gives has been checked inside it.
    return stated if op.regions else [*stated, *_not_empty(op.result_types)]


def _not_empty(types: Iterable[Attribute]) -> list[int]:
    return [each for type in types for each in _axes_not_empty(shape_of(type))]


@lru_cache(maxsize=1024)
def _axes_not_empty(shape: Shape) -> tuple[int, ...]:
    return tuple(size if may_be_0(size) else size - 1 for size in shape if not is_fixed(size))


def starting_conditions(main: Block, symbols: Iterable[str]) -> list[int]:
    """Those that a run can check before it starts, at the qnn stage.

    A size that the run decides counts in them as the room that is left for it.
    """
    given = set(symbols)
    _check_symbols(main, set(given), set(given))
    ops = (op for op in ops_in(main) if type(op) is not control.RequireOp)
    implied = dict.fromkeys(chain(_not_empty(main.arg_types), *map(conditions_of, ops)))
    conditions = [each for each in implied if symbols_of(each) <= given]

    # An image model has dozens of counts that cannot be compared, so they share one bound.
    most = UpperBound()
    types = (*main.arg_types, *(type for op in steps_in(main) for type in op.result_types))
    for count in dict.fromkeys(map(element_count, map(shape_of, types))):
        if has_quotients(count) or not symbols_of(count) <= given:
            most |= upper_bound(count)
        else:
            conditions.append(MAX_ELEMENTS - count)
    return [*conditions, MAX_ELEMENTS - whole_units(most)]


def inner_conditions(main: Block) -> list[int]:
    """Those of the ops in its branches and loops, but for any that only states a failure."""
    inner = (op for op in steps_in(main) if op.parent is not main)
    return [each for op in inner for each in conditions_of(op) if not is_fixed(each)]


def _check_symbols(block: Block, visible: set[str], taken: set[str]) -> None:
    """Each is defined once, and used only after that, in the same block or in one within it."""

    def use(*sizes: int) -> None:
        unknown = symbols_of(*sizes) - visible
        require(not unknown, f"no input has the size {min(unknown, default='')!r}")

    for op in ops_in(block):
        if type(op) in STEERING:
            assert isinstance(op, control.SteeringOp)
            use(*conditions_of(op), getattr(op, "bound", None) or 0)
            for name in op.defined:
                require(name not in taken, f"the size {name!r} is defined twice")
                taken.add(name)
            inside = visible | set(op.defined if type(op) is control.LoopOp else ())
            for inner in inner_blocks(op):
                _check_symbols(inner, set(inside), taken)
            visible.update(op.defined)
        for key in ("elements", "where"):
            if isinstance(listed := op.properties.get(key), ArrayAttr):
                use(*(parse_size(each.data) for each in listed if isinstance(each, StringAttr)))
        use(*(size for type in op.result_types for size in shape_of(type)))


def steering_of(main: Block) -> Steering | None:
    """At the qnn stage."""
    ops = [op for op in steps_in(main) if type(op) in STEERING]
    sizes: list[Decided] = []
    for op in ops:
        assert isinstance(op, control.SteeringOp)
        bounds = [] if (bound := getattr(op, "bound", None)) is None else [str(bound)]
        sizes += map(Decided, op.defined, chain(bounds, repeat("")))
    may_not_end = any(isinstance(op, control.LoopOp) and not _follows_an_axis(op) for op in ops)
    return Steering(tuple(sizes), (), may_not_end) if ops else None


def _follows_an_axis(loop: control.LoopOp) -> bool:
    """As a recurrent layer does. It then takes no longer than any layer may."""
    slices = (op for op in ops_in(loop.body.block) if isinstance(op, SliceOp))
    return loop.steps != loop.index and any(loop.steps in shape_of(op.input) for op in slices)


def retype(value: SSAValue, change: control.Change) -> None:
    if not is_fixed(*(shape := shape_of(value))):
        type = tensor_type([*map(change, shape)], dtype_of(value))
        Rewriter.replace_value_with_new_type(value, type)


def change_sizes_of(op: Operation, change: control.Change) -> None:
    """In the values that it defines and in its properties, but not in the ops inside it."""
    for value in (*op.results, *(each for block in inner_blocks(op) for each in block.args)):
        retype(value, change)
    if isinstance(op, TensorOp | control.SteeringOp):
        op.change_sizes(change)
