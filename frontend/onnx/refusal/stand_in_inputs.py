"""Made-up inputs that take the place of tensors which could not be imported.

Each has the type and the shape that the file declares, or else that are most likely.
"""

from contextlib import suppress

import onnx
from onnx.defs import OpSchema

from qnnc.artifact.sizes import symbol
from qnnc.dialects.tensors import FLOAT32, DType, Shape
from qnnc.errors import ModelError
from qnnc.frontend.emit.lazy_constants import shape_of_value
from qnnc.frontend.onnx.element_types import Tensor, supported, tensor_dtype
from qnnc.frontend.onnx.graph_queries import DEFAULT_DOMAINS
from qnnc.frontend.onnx.importer import Importer
from qnnc.frontend.onnx.input_shapes import declared_shape


class StandIns:
    def __init__(self, importer: Importer, opset: int) -> None:
        self._importer, self._opset = importer, opset
        self._declared: dict[str, onnx.ValueInfoProto] = {}

    def declare(self, graph: onnx.GraphProto) -> None:
        for each in (*graph.output, *graph.value_info, *graph.input):
            if each.type.HasField("tensor_type"):
                self._declared[each.name] = each

    def add(self, name: str, shape: Shape | None = None, dtype: DType = FLOAT32) -> None:
        """An unsupported type becomes float32, so that only its origin is blamed for it."""
        if (declared := self._declared.get(name)) is not None:
            with suppress(ModelError):
                dtype = tensor_dtype(declared.type.tensor_type.elem_type)
            if declared.type.tensor_type.HasField("shape"):
                shape = declared_shape(declared)
        vector = (symbol(name),)
        try:
            self._importer.add_input(name, vector if shape is None else shape, supported(dtype))
        except ModelError:
            self._importer.add_input(name, vector, FLOAT32)

    def add_results(self, node: onnx.NodeProto) -> None:
        first = self._importer.tensors.get(node.input[0]) if node.input else None
        shape = shape_of_value(first.value) if isinstance(first, Tensor) else None
        for index, name in enumerate(node.output):
            if name:
                self.add(name, shape, self._dtype(node, index))

    def _dtype(self, node: onnx.NodeProto, index: int) -> DType:
        """Of a result, as far as the op's definition tells it."""
        schema = _schema(node, self._opset)
        if schema is None or not schema.outputs:
            return FLOAT32
        result = schema.outputs[min(index, len(schema.outputs) - 1)]
        for formal, name in zip(schema.inputs, node.input, strict=False):
            given = self._importer.tensors.get(name)
            if isinstance(given, Tensor) and formal.type_str == result.type_str:
                return given.stated
        allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
        if len(types := allowed.get(result.type_str, [result.type_str])) == 1:
            element = types[0].removeprefix("tensor(").removesuffix(")")
            with suppress(ValueError, ModelError):
                return tensor_dtype(onnx.TensorProto.DataType.Value(element.upper()))
        return FLOAT32


def input_role(node: onnx.NodeProto, index: int, opset: int) -> str:
    schema = _schema(node, opset)
    return schema.inputs[index].name if schema and index < len(schema.inputs) else f"input {index}"


def _schema(node: onnx.NodeProto, opset: int) -> OpSchema | None:
    opset = min(max(opset, 1), onnx.defs.onnx_opset_version())
    if node.domain in DEFAULT_DOMAINS and onnx.defs.has(node.op_type, opset):
        return onnx.defs.get_schema(node.op_type, opset)
    return None
