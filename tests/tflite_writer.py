"""Writing small TFLite models."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from tflite_oracles import litert_interpreter

OPTIONS = {
    "AVERAGE_POOL_2D": "Pool2D",
    "MAX_POOL_2D": "Pool2D",
    "L2_POOL_2D": "Pool2D",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
    "L2_NORMALIZATION": "L2Norm",
    **dict.fromkeys(["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"], "Reducer"),
    **dict.fromkeys(["REDUCE_ANY", "REDUCE_ALL"], "Reducer"),
}
"""The tables of options that are not named after their ops."""
_TABLES = {name.upper(): name for name in vars(schema.BuiltinOptions)}


class Writer:
    """A tensor is its index. A quantization is a scale and a zero point, or a list of each."""

    def __init__(self, model=None):
        self.model = model or schema.ModelT()
        if model is None:
            self.model.version, self.model.buffers = 3, [schema.BufferT()]
            self.model.subgraphs, self.model.operatorCodes = [], []
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators, self.graph.inputs = [], [], []
        self.model.subgraphs.append(self.graph)

    def tensor(self, shape, dtype, quantization=None, axis=0, **fields):
        tensor = schema.TensorT()
        tensor.name, tensor.shape = f"t{len(self.graph.tensors)}", [abs(size) for size in shape]
        tensor.shapeSignature = list(shape) if -1 in shape else None
        name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
        tensor.type = getattr(schema.TensorType, name.upper())
        if quantization is not None:
            tensor.quantization = parameters = schema.QuantizationParametersT()
            scales, zero_points = np.broadcast_arrays(*map(np.atleast_1d, quantization))
            parameters.scale, parameters.zeroPoint = scales.tolist(), zero_points.tolist()
            parameters.quantizedDimension = axis
        vars(tensor).update(fields)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, *details):
        self.graph.inputs.append(self.tensor(*details))
        return self.graph.inputs[-1]

    def constant(self, array, quantization=None, axis=0, shape=None, dtype=None, **fields):
        """`shape` and `dtype` are for a tensor that is not stored as its plain array."""
        array = np.asarray(array) if isinstance(array, np.ndarray | np.generic) else np.int32(array)
        self.model.buffers.append(buffer := schema.BufferT())
        buffer.data = np.frombuffer(array.tobytes(), np.uint8)
        shape, index = array.shape if shape is None else shape, len(self.model.buffers) - 1
        return self.tensor(shape, dtype or array.dtype, quantization, axis, buffer=index, **fields)

    def op(self, name, inputs, /, *outputs, custom=None, **options):
        """An input that is no index becomes a constant. An output is a dtype and a quantization."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if name == "BROADCAST_TO" else 1
        if code.builtinCode == schema.BuiltinOperator.CUSTOM:
            code.customCode, operator.customOptions = name, custom and list(custom)
        operator.opcodeIndex = len(self.model.operatorCodes)
        self.model.operatorCodes.append(code)
        operator.inputs = [each if type(each) is int else self.constant(each) for each in inputs]
        operator.outputs = [
            each if type(each) is int else self.tensor((), *each) for each in outputs
        ]
        if table := _TABLES.get(OPTIONS.get(name, name).replace("_", "").upper() + "OPTIONS"):
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            operator.builtinOptions = getattr(schema, table + "T")(**options)
        elif name == "STABLEHLO_COMPOSITE":
            operator.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
            operator.builtinOptions2 = schema.StableHLOCompositeOptionsT(**options)
        self.graph.operators.append(operator)
        return operator.outputs[0] if len(outputs) == 1 else operator.outputs

    def subgraph(self, write):
        """`write(writer)` returns its outputs."""
        inner, index = Writer(self.model), len(self.model.subgraphs) - 1
        inner.graph.outputs = write(inner)
        return index

    def finish(self, *outputs, infers_shapes=True):
        """Micro needs the shapes of the results, which LiteRT can tell."""
        self.graph.outputs = list(outputs)
        if infers_shapes:
            interpreter = litert_interpreter(packed(self.model))
            interpreter.allocate_tensors()
            for each in interpreter.get_tensor_details():
                if each["index"] < len(self.graph.tensors):
                    self.graph.tensors[each["index"]].shape = each["shape"].tolist()
        return packed(self.model)


def packed(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
