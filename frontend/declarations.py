"""An ONNX model's inputs and outputs as its file declares them, symbolic sizes included."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from qnnc.dialects.tensors import DType
from qnnc.errors import ModelError
from qnnc.frontend.onnx.analysis import needed_nodes, refuse_unsupported, without_functions
from qnnc.frontend.onnx.graph import input_dtype
from qnnc.frontend.onnx.values import boundary_dtype, tensor_dtype

Declaration = tuple[str, DType, tuple[int | str, ...]]


def symbolic_interface(
    model: onnx.ModelProto, shapes: Mapping[str, Sequence[int]], outputs: Sequence[str] | None
) -> tuple[list[Declaration], list[Declaration]] | None:
    """The inputs and the outputs, if `shapes` leaves a size open and the ops are all supported."""
    constants = {each.name for each in model.graph.initializer}
    inputs = {each.name: each for each in model.graph.input if each.name not in constants}
    sizes = {name: _declared_shape(each) for name, each in inputs.items()}
    sizes |= {name: tuple(shape) for name, shape in shapes.items()}
    if not any(isinstance(size, str) for shape in sizes.values() for size in shape):
        return None
    if unknown := [name for name in shapes if name not in inputs]:
        raise ModelError(f"a shape is given for {unknown[0]!r}, but the inputs are {list(inputs)}")

    graph = without_functions(model).graph
    names = [each.name for each in graph.output] if outputs is None else outputs
    refuse_unsupported(needed_nodes(graph, names))
    declared = {each.name: each for each in (*graph.value_info, *graph.input, *graph.output)}
    return (
        [(name, boundary_dtype(input_dtype(each)), sizes[name]) for name, each in inputs.items()],
        [_output(declared.get(name, onnx.ValueInfoProto(name=name))) for name in names],
    )


def _declared_shape(value: onnx.ValueInfoProto) -> tuple[int | str, ...]:
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or "?"
        for dim in value.type.tensor_type.shape.dim
    )


def _output(value: onnx.ValueInfoProto) -> Declaration:
    code = value.type.tensor_type.elem_type
    dtype = boundary_dtype(tensor_dtype(code)) if code else np.dtype(np.void)
    return value.name, dtype, _declared_shape(value)
