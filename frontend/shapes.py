"""The shapes that a caller chooses for a model's inputs."""

from collections.abc import Mapping, Sequence

from qnnc.artifact.sizes import Size, is_fixed, substitute
from qnnc.dialects.base import SizesDiffer
from qnnc.dialects.tensors import Shape
from qnnc.errors import ModelError
from qnnc.frontend.arguments import Sizes, to_sizes

Shapes = Mapping[str, Sizes]
"""By input. None leaves a size as it is declared, and a string names it."""


def choose_shapes(declared: Mapping[str, Shape], chosen: Shapes) -> dict[str, Shape]:
    """A symbol that is fixed in one input is also fixed in those for which nothing is chosen."""
    if unknown := [name for name in chosen if name not in declared]:
        raise ModelError(f"a shape is given for {unknown[0]!r}, but the inputs are {[*declared]}")
    given: dict[str, Sequence[int | None]] = {}
    values: dict[str, int] = {}
    for name, sizes in chosen.items():
        given[name] = to_sizes(name, sizes)
        pairs = [
            (old, new)
            for old, new in zip(declared[name], given[name], strict=False)
            if new is not None
        ]
        if len(given[name]) != len(declared[name]) or any(
            is_fixed(old) and old != new for old, new in pairs
        ):
            raise ModelError(
                f"input {name!r}: its shape is {list(declared[name])}, and cannot be {list(sizes)}"
            )
        values |= {old.name: new for old, new in pairs if isinstance(old, Size) and old.name}
    return {
        name: tuple(
            substitute(old, values) if new is None else new
            for old, new in zip(shape, given.get(name, [None] * len(shape)), strict=True)
        )
        for name, shape in declared.items()
    }


def merge_symbols(shapes: Mapping[str, Shape], error: SizesDiffer) -> dict[str, Shape] | None:
    """The shapes with one name for two symbols, or with the number that a symbol has to be."""
    symbols = {size for size in error.pair if not is_fixed(size)}
    numbers = [size for size in error.pair if is_fixed(size)]
    found = [size for shape in shapes.values() for size in shape if size in symbols]
    if set(found) != symbols or 0 in numbers or (numbers and error.are_broadcast):
        return None
    kept = (numbers or found)[0]
    return {
        name: tuple(kept if size in symbols else size for size in shape)
        for name, shape in shapes.items()
    }
