"""What follows from the shapes of one run's inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from qnnc.artifact.sizes import (
    MAX_SIZE,
    Size,
    evaluate,
    has_quotients,
    parse_size,
    spell_condition,
    symbol,
    symbols_of,
    with_places,
)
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
    """Sizes that must not be negative."""

    @staticmethod
    def of(
        inputs: Sequence[TensorSpec],
        outputs: Sequence[TensorSpec],
        arena_bytes: int | str = 0,
        conditions: Sequence[str] = (),
    ) -> "Sizing":
        names = (size for spec in inputs for size in spec.shape if isinstance(size, str))
        symbols = tuple(dict.fromkeys(names))

        def read(size: int | str) -> int:
            if isinstance(size, int):
                return size
            return symbol(size) if size in symbols else parse_size(size)

        shapes = tuple(tuple(map(read, spec.shape)) for spec in outputs)
        arena = parse_size(str(arena_bytes))
        return Sizing(tuple(inputs), symbols, shapes, arena, tuple(map(parse_size, conditions)))

    def resolve(self, input_shapes: Sequence[Shape]) -> Resolved:
        return self._evaluate(bind(self.inputs, input_shapes))

    def resolve_empty(
        self, input_shapes: Sequence[Shape], outputs: Sequence[TensorSpec]
    ) -> list[Shape]:
        """The shapes of the outputs for an empty batch. They must all be empty too."""
        values = bind(self.inputs, input_shapes, may_be_empty=True)
        shapes = self._evaluate(values).output_shapes
        for spec, shape in zip(outputs, shapes, strict=False):
            if min(shape, default=1) != 0:
                empty = {name for name, value in values.items() if value == 0}
                raise self._error(
                    f"the batch is empty, as {_spell(values, empty)}, but output {spec} "
                    "has no value without a sample"
                )
        return shapes

    def _evaluate(self, values: dict[str, int]) -> Resolved:
        for condition in self.conditions:
            # Many conditions only say that a tensor is not empty, which an empty batch may break.
            if evaluate(condition, values) < 0 and evaluate(condition, _at_least_one(values)) < 0:
                raise self._error(self._complaint(condition, values))
        shapes = [tuple(evaluate(size, values) for size in shape) for shape in self.output_shapes]
        return Resolved(values, shapes, evaluate(self.arena_bytes, values))

    def _complaint(self, condition: int, values: Mapping[str, int]) -> str:
        name, *others = names = symbols_of(condition)
        text = f"the model needs {spell_condition(condition)}, but {_spell(values, names)}"
        is_plain = others or not has_quotients(condition)
        advice = None if is_plain else ValidSizes(name, self.conditions).advice(values[name])
        return f"{text}; {advice}" if advice else text

    def _error(self, message: str) -> InputError:
        return InputError(with_places(message, {spec.name: spec.shape for spec in self.inputs}))


def bind(
    inputs: Sequence[TensorSpec], shapes: Sequence[Shape], may_be_empty: bool = False
) -> dict[str, int]:
    """The value that the shapes give to each symbol. Only an input's first size may be empty."""
    batches = {spec.shape[0] for spec in inputs if spec.shape} if may_be_empty else ()
    found: dict[str, tuple[int, str]] = {}
    for spec, shape in zip(inputs, shapes, strict=True):
        if not spec.admits(shape):
            raise InputError(f"input {spec.name!r} must have shape {spec.shape}, not {shape}")
        for name, size in zip(spec.shape, shape, strict=True):
            if not isinstance(name, str):
                continue
            if not (0 if name in batches else 1) <= size <= MAX_SIZE:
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
    text = str(size)
    while text in symbols:
        text = f"({text})"
    return text if size.name is None else size.name


def _at_least_one(values: Mapping[str, int]) -> dict[str, int]:
    return {name: value or 1 for name, value in values.items()}


def _spell(values: Mapping[str, int], names: set[str]) -> str:
    return " and ".join(f"{name} is {value}" for name, value in values.items() if name in names)
