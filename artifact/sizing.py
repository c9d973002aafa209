"""What follows from the shapes of one run's inputs."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple, cast

from qnnc.artifact.sizes import (
    MAX_SIZE,
    Size,
    evaluate,
    has_quotients,
    parse_size,
    spell_condition,
    symbol,
    symbols_of,
    unmarked,
    with_places,
)
from qnnc.artifact.steering import Steering, room_for
from qnnc.artifact.tensor_spec import TensorSpec
from qnnc.artifact.valid_sizes import ValidSizes
from qnnc.errors import InputError

Shape = tuple[int, ...]


class Resolved(NamedTuple):
    values: dict[str, int]
    """Of the symbols, in order."""
    output_shapes: list[Shape]
    arena_bytes: int


@dataclass(frozen=True)
class Sizing:
    inputs: tuple[TensorSpec, ...]
    symbols: tuple[str, ...]
    """In the order in which they first appear in the inputs. The code takes them so."""
    output_shapes: tuple[Shape, ...]
    arena_bytes: int
    conditions: tuple[int, ...]
    """Sizes that must not be negative. A decided size stands in them for its room."""
    decided: tuple[str, ...] = ()
    may_be_0: frozenset[str] = frozenset()

    @staticmethod
    def of(
        inputs: Sequence[TensorSpec],
        outputs: Sequence[TensorSpec],
        arena_bytes: int | str = 0,
        conditions: Sequence[str] = (),
        steering: Steering | None = None,
        may_be_0: Sequence[str] = (),
    ) -> "Sizing":
        names = (size for spec in inputs for size in spec.shape if isinstance(size, str))
        symbols = tuple(dict.fromkeys(names))
        decided = tuple(each.name for each in steering.sizes) if steering else ()

        def read(size: int | str) -> int:
            if isinstance(size, int):
                return size
            return symbol(size) if size in symbols + decided else parse_size(size)

        shapes = tuple(tuple(map(read, spec.shape)) for spec in outputs)
        arena = parse_size(str(arena_bytes))
        parsed = tuple(map(parse_size, conditions))
        return Sizing(tuple(inputs), symbols, shapes, arena, parsed, decided, frozenset(may_be_0))

    def resolve(self, input_shapes: Sequence[Shape]) -> Resolved:
        """A size that the run decides counts as 1."""
        values = self.checked_values(input_shapes)
        everything = values | self._least_decided
        return Resolved(values, self.shapes_at(everything), evaluate(self.arena_bytes, everything))

    def checked_values(self, input_shapes: Sequence[Shape]) -> dict[str, int]:
        """Of the symbols, in order."""
        values = bind(self.inputs, input_shapes, self.may_be_0)
        self._check(values | self._least_decided)
        return values

    def resolve_empty(
        self, input_shapes: Sequence[Shape], outputs: Sequence[TensorSpec]
    ) -> list[Shape] | None:
        """The shapes of the outputs for empty inputs, or None if the code itself takes those.

        Otherwise no code runs, so the outputs must all be empty too.
        """
        values = bind(self.inputs, input_shapes, self.symbols) | self._least_decided
        if not (empty := {name for name in values if values[name] == 0} - self.may_be_0):
            return None
        # Many conditions only say that a tensor is not empty, which these inputs may break.
        self._check(values, values | dict.fromkeys(empty, 1))
        shapes = self.shapes_at(values)
        for spec, shape in zip(outputs, shapes, strict=False):
            if min(shape, default=1) != 0:
                is_batch = any(each.shape[:1] == (name,) for each in self.inputs for name in empty)
                raise self._error(
                    f"{'the batch' if is_batch else 'an input'} is empty, as "
                    f"{_spell(values, empty)}, but output {spec} has no value without a sample"
                )
        return shapes

    def shapes_at(self, values: Mapping[str, int]) -> list[Shape]:
        return self._output_formulas.at(values)

    @cached_property
    def _output_formulas(self) -> "ShapeFormulas":
        return ShapeFormulas(self.output_shapes)

    @cached_property
    def _least_decided(self) -> dict[str, int]:
        return dict.fromkeys([*self.decided, *map(room_for, self.decided)], 1)

    def _check(self, *options: Mapping[str, int]) -> None:
        """Each condition must hold for one of them."""
        for condition in self.conditions:
            if all(evaluate(condition, values) < 0 for values in options):
                raise self._error(self._complaint(condition, options[0]))

    def _complaint(self, condition: int, values: Mapping[str, int]) -> str:
        name, *others = names = symbols_of(condition)
        text = f"the model needs {spell_condition(condition)}, but {_spell(values, names)}"
        is_plain = others or not has_quotients(condition)
        advice = None if is_plain else ValidSizes(name, self.conditions).advice(values[name])
        return f"{text}; {advice}" if advice else text

    def _error(self, message: str) -> InputError:
        return InputError(with_places(message, {spec.name: spec.shape for spec in self.inputs}))


class ShapeFormulas:
    """Evaluates each size and each shape once. A decoder's many caches are all alike."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        distinct = [*dict.fromkeys(shapes)]
        self._sizes = [*dict.fromkeys(chain(*distinct))]
        self._distinct = [[*map(self._sizes.index, shape)] for shape in distinct]
        self._kinds = [*map(distinct.index, shapes)]

    def at(self, values: Mapping[str, int]) -> list[Shape]:
        sizes = [evaluate(size, values) for size in self._sizes]
        shapes = [tuple(map(sizes.__getitem__, places)) for places in self._distinct]
        return [*map(shapes.__getitem__, self._kinds)]


def bind(
    inputs: Sequence[TensorSpec], shapes: Sequence[Shape], may_be_0: Container[str] = ()
) -> dict[str, int]:
    """The value that the shapes give to each symbol."""
    found: dict[str, tuple[int, str]] = {}
    seen = set[tuple[object, Shape]]()
    for spec, shape in zip(inputs, shapes, strict=True):
        if (pair := (spec.shape, shape)) in seen:
            continue
        seen.add(pair)
        if not spec.admits(shape):
            raise InputError(f"input {spec.name!r} must have shape {spec.shape}, not {shape}")
        for name, size in zip(spec.shape, shape, strict=True):
            if not isinstance(name, str):
                continue
            if not (0 if name in may_be_0 else 1) <= size <= MAX_SIZE:
                raise InputError(
                    f"{name} must be from 1 to {MAX_SIZE}, not {size}, in {spec.name!r}"
                )
            first, other = found.setdefault(name, (size, spec.name))
            if first != size:
                raise InputError(
                    f"input {spec.name!r} has {name} = {size}, and input {other!r} has {first}"
                )
    return {name: size for name, (size, _) in found.items()}


def spelt(size: int, symbols: Sequence[str] = ()) -> int | str:
    """A size as a `TensorSpec` holds it. A formula must not read as one of the symbols' names."""
    if not isinstance(size, Size):
        return size
    size = cast(Size, unmarked(size))
    text = str(size)
    while text in symbols:
        text = f"({text})"
    return text if size.name is None else size.name


def _spell(values: Mapping[str, int], names: set[str]) -> str:
    return " and ".join(f"{name} is {value}" for name, value in values.items() if name in names)
