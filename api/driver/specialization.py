"""Deciding which of a model's sizes stay symbolic, and when the others are fixed.

A size is fixed after the rewrites wherever the graph can be imported without it. The rewrites then
see one graph whatever the sizes, so specializing a model never changes its results.
"""

from collections.abc import Callable, Mapping

from qnnc.artifact.sizes import (
    OR_0,
    Size,
    SizeNeeded,
    is_fixed,
    may_hold,
    placing_symbols,
    spell_condition,
    substitute,
    symbol,
    symbols_of,
)
from qnnc.dialects.program import Program
from qnnc.dialects.scopes import inner_conditions
from qnnc.dialects.tensors import Shape
from qnnc.transforms.specialize import specialize

InputShapes = Mapping[str, Shape]


def with_values(shapes: InputShapes, values: Mapping[str, int]) -> dict[str, Shape]:
    return {
        name: tuple(substitute(size, values) for size in shape) for name, shape in shapes.items()
    }


def fix_late(
    declared: InputShapes, chosen: InputShapes, rewrite: Callable[[InputShapes], Program]
) -> Program:
    """The rewritten program for the `chosen` shapes, from one for shapes nearer the `declared`."""
    shapes = declared
    while True:
        try:
            program = rewrite(shapes)
            _check_implied_sizes(program, shapes, chosen)
            specialize(program, symbol_values(program, chosen))
            return program
        except SizeNeeded as error:
            if (closer := _fix_one(shapes, chosen, error.symbols)) is None:
                raise
            shapes = closer


def _check_implied_sizes(program: Program, shapes: InputShapes, chosen: InputShapes) -> None:
    """The importer fixes a symbol that the graph leaves only one value."""
    implied = program.input_shapes
    for name in shapes:
        for size, only, wanted in zip(shapes[name], implied[name], chosen[name], strict=True):
            if is_fixed(only, wanted) and only != wanted:
                raise SizeNeeded(f"{size} must be {only}", symbols_of(size))


def symbol_values(program: Program, chosen: InputShapes) -> dict[str, int]:
    """What the program's symbols become. Raises `SizeNeeded` if it is not good for those."""
    options: dict[str, set[int]] = {}
    for name, shape in program.input_shapes.items():
        for old, new in zip(shape, chosen.get(name, shape), strict=True):
            if isinstance(old, Size) and old.name is not None:
                options.setdefault(old.name, set()).add(new)
    values: dict[str, int] = {}
    with placing_symbols(program.input_shapes):
        for name, sizes in options.items():
            if len(sizes) > 1 and any(map(is_fixed, sizes)):
                raise SizeNeeded(f"{name!r} has several values", [name])
            own = name.removesuffix(OR_0)
            new = min(sizes, key=lambda size: (str(size) != own, str(size)))
            if name != own and not (is_fixed(new) and new):  # no type has a fixed size of 0
                new = symbol(f"{getattr(new, 'name', own)}{OR_0}")
            values[name] = new
        for condition in (*program.all_conditions(), *inner_conditions(program.main.body.block)):
            if not may_hold(substitute(condition, values)):
                message = f"the model needs {spell_condition(condition)}"
                raise SizeNeeded(message, symbols_of(condition))
    return values


def _fix_one(
    shapes: InputShapes, chosen: InputShapes, symbols: frozenset[str]
) -> InputShapes | None:
    """With the innermost of `symbols` as chosen, of those that are not yet."""
    pairs = {name: [*zip(shape, chosen[name], strict=True)] for name, shape in shapes.items()}
    to_fix = {name: tuple(1 if a == b else a for a, b in each) for name, each in pairs.items()}
    if (found := innermost(to_fix, symbols)) is None:
        return None
    return {
        name: tuple(new if old == symbol(found) else old for old, new in each)
        for name, each in pairs.items()
    }


def innermost(shapes: InputShapes, symbols: frozenset[str]) -> str | None:
    """The one of `symbols` to fix first: an image's width, rather than its batch."""
    places = [
        (axis, name)
        for shape in shapes.values()
        for axis, size in enumerate(shape)
        for name in symbols_of(size) & symbols
    ]
    return max(places)[1] if places else None
