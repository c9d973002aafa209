"""The shapes of a graph's inputs: as declared, and as the caller chooses."""

from collections.abc import Container, Mapping
from itertools import chain

import onnx

from qnnc.artifact.sizes import OR_0, substitute, symbol, symbols_of
from qnnc.artifact.state import PAST
from qnnc.dialects.tensors import Shape
from qnnc.errors import ModelError
from qnnc.frontend.arguments import to_sizes
from qnnc.frontend.onnx.graph_queries import check_names, read_by_one_branch
from qnnc.frontend.shapes import Shapes, choose_shapes

NO_NAMES = ("", "?", "-1", "None")


def declared_shape(value: onnx.ValueInfoProto) -> Shape:
    def size(axis: int, dim: onnx.TensorShapeProto.Dimension) -> int:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return dim.dim_value
        return symbol(f"{value.name}_{axis}" if dim.dim_param in NO_NAMES else dim.dim_param)

    return tuple(size(*each) for each in enumerate(value.type.tensor_type.shape.dim))


def _constant_names(graph: onnx.GraphProto) -> set[str]:
    sparse = (each.values for each in graph.sparse_initializer)
    return {each.name for each in (*graph.initializer, *sparse)}


def input_names(graph: onnx.GraphProto) -> list[str]:
    constants = _constant_names(graph)
    return [each.name for each in graph.input if each.name not in constants]


def input_shapes(graph: onnx.GraphProto, chosen: Shapes) -> dict[str, Shape]:
    check_names(graph)
    constants = _constant_names(graph)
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
    return choose_shapes(declared | _as_merged(graph, declared), chosen)


def _as_merged(graph: onnx.GraphProto, declared: Mapping[str, Shape]) -> dict[str, Shape]:
    """A merged decoder's caches and its mask, with lengths of their own.

    Its file has names that hold in only one branch. It names a cache's length after the encoder's
    states, though the first step gets empty caches, and may name the mask's after the new tokens.
    """
    caches = {name for name in declared if name.startswith(PAST)}
    if not caches or not (caches := caches & read_by_one_branch(graph.node)):
        return {}
    renamed: dict[str, Shape] = {}
    for prefix, names in ("cached", caches), ("total", {"attention_mask"} & declared.keys()):
        others = declared.keys() - caches - names
        shared = symbols_of(*chain(*(declared[name][1:] for name in others)))
        own = {name: symbol(f"{prefix}_{name}") for name in shared}
        renamed |= {name: tuple(substitute(n, own) for n in declared[name]) for name in names}
    return renamed


def with_optional_inputs(shapes: dict[str, Shape], optional: Container[str]) -> dict[str, Shape]:
    """A run that has no use for an input may leave it empty, along a size that no other has."""
    needed = symbols_of(*(size for name in shapes if name not in optional for size in shapes[name]))
    for name in symbols_of(*chain(*shapes.values())) - needed:
        if not name.endswith(OR_0):
            shapes = with_zero_allowed(shapes, name)
    return shapes


def with_zero_allowed(shapes: Mapping[str, Shape], name: str) -> dict[str, Shape]:
    marked = {name: symbol(name + OR_0)}
    return {key: tuple(substitute(size, marked) for size in each) for key, each in shapes.items()}
