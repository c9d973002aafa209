"""The shapes of a graph's inputs: as declared, and as the caller chooses."""

from collections.abc import Mapping, Sequence

import onnx

from qnnc.dialects.sizes import Size, is_fixed, substitute, symbol
from qnnc.dialects.tensors import Shape
from qnnc.errors import ModelError
from qnnc.frontend.arguments import Sizes, to_sizes

Shapes = Mapping[str, Sizes]
"""By input. None leaves a size as it is declared, and a string names it."""

_NO_NAMES = ("", "?", "-1", "None")


def declared_shape(value: onnx.ValueInfoProto) -> Shape:
    def size(axis: int, dim: onnx.TensorShapeProto.Dimension) -> int:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return dim.dim_value
        return symbol(f"{value.name}_{axis}" if dim.dim_param in _NO_NAMES else dim.dim_param)

    return tuple(size(*each) for each in enumerate(value.type.tensor_type.shape.dim))


def input_shapes(graph: onnx.GraphProto, chosen: Shapes) -> dict[str, Shape]:
    constants = {each.name for each in graph.initializer}
    declared: dict[str, Shape] = {}
    for each in graph.input:
        if each.name in declared:
            raise ModelError(f"input {each.name!r}: it is listed twice")
        if each.name in constants:
            continue
        if each.type.tensor_type.HasField("shape") or not each.type.HasField("tensor_type"):
            declared[each.name] = declared_shape(each)
        elif each.name in chosen:
            rank = len(to_sizes(each.name, chosen[each.name]))
            declared[each.name] = tuple(symbol(f"{each.name}_{axis}") for axis in range(rank))
        else:
            raise ModelError(f"input {each.name!r}: it has no shape; give shapes= or --shape")
    return choose_shapes(declared, chosen)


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


def merge_symbols(shapes: Mapping[str, Shape], *pair: int) -> dict[str, Shape] | None:
    """The shapes with one name for two symbols, if the sizes are no more than symbols."""
    found = [size for shape in shapes.values() for size in shape if size in pair]
    if is_fixed(pair[0]) or is_fixed(pair[1]) or set(found) != set(pair):
        return None
    return {
        name: tuple(found[0] if size in pair else size for size in shape)
        for name, shape in shapes.items()
    }
