"""Importing a model, or else refusing it with all that is in the way."""

from collections.abc import Mapping, Sequence
from itertools import chain

import onnx
from xdsl.dialects.builtin import ModuleOp

from qnnc.artifact.sizes import SizeNeeded, placing_symbols
from qnnc.dialects.base import SizesDiffer
from qnnc.dialects.tensors import Shape
from qnnc.errors import UnsupportedError
from qnnc.frontend.emit.scope import StartsEmpty
from qnnc.frontend.onnx.data_dependent_sizes.padded_axis import MixesPadding
from qnnc.frontend.onnx.graph_queries import (
    needed_nodes,
    op_type_of,
    read_by_one_branch,
    tensors_read,
    without_functions,
)
from qnnc.frontend.onnx.importer import Importer, input_dtype
from qnnc.frontend.onnx.input_shapes import (
    Shapes,
    input_shapes,
    with_optional_inputs,
    with_zero_allowed,
)
from qnnc.frontend.onnx.ops import CONVERTERS
from qnnc.frontend.onnx.opsets import opset_of, with_readable_opset
from qnnc.frontend.onnx.refusal.survey import refusal
from qnnc.frontend.onnx.sparse_tensors import without_sparse_tensors
from qnnc.frontend.shapes import merge_symbols


def import_model(
    model: onnx.ModelProto, shapes: Shapes | None = None, outputs: Sequence[str] | None = None
) -> ModuleOp:
    """The model as written, with `shapes` fixing input sizes, and cut at `outputs` if given.

    Raises `SizeNeeded` if a size that is left symbolic cannot be.
    """
    outputs = [output.name for output in model.graph.output] if outputs is None else list(outputs)
    model = plain_form(model, outputs)
    graph, opset = model.graph, opset_of(model)
    nodes, shapes = needed_nodes(graph, outputs), shapes or {}
    if any(op_type_of(node) not in CONVERTERS for node in nodes):
        raise UnsupportedError(refusal(graph, nodes, opset, shapes, outputs))
    sizes = with_optional_inputs(
        input_shapes(graph, shapes), read_by_one_branch(nodes) - {*outputs}
    )
    pads_rows = any(node.op_type == "NonMaxSuppression" for node in nodes)
    with placing_symbols(sizes):
        while True:
            try:
                importer = _import_nodes(graph, nodes, opset, sizes, outputs, pads_rows)
            except StartsEmpty as found:
                sizes = with_zero_allowed(sizes, found.name)
            except MixesPadding:
                pads_rows = False
            except SizesDiffer as error:
                # Files often give each input's batch a name of its own.
                if (merged := merge_symbols(sizes, error)) is None:
                    raise
                sizes = merged
            except SizeNeeded:
                raise
            except UnsupportedError as error:
                first = str(error)
                break
            else:
                return importer.finish(outputs)
    raise UnsupportedError(refusal(graph, nodes, opset, shapes, outputs) or first)


def plain_form(model: onnx.ModelProto, outputs: Sequence[str]) -> onnx.ModelProto:
    """With no sparse tensors, no functions of its own, and no op in a form that is too old."""
    return with_readable_opset(without_functions(without_sparse_tensors(model)), outputs)


def _import_nodes(
    graph: onnx.GraphProto,
    nodes: Sequence[onnx.NodeProto],
    opset: int,
    shapes: Mapping[str, Shape],
    outputs: Sequence[str],
    pads_rows: bool,
) -> Importer:
    importer = Importer(opset, {*outputs, *chain(*map(tensors_read, nodes))}, pads_rows)
    for constant in graph.initializer:
        importer.add_constant(constant)
    for input in graph.input:
        if input.name in shapes:
            importer.add_input(input.name, shapes[input.name], input_dtype(input))
    for node in nodes:
        importer.add_node(node)
    return importer
