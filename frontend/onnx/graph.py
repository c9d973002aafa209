"""Importing a graph: its inputs, each node in turn, and its outputs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import onnx
from xdsl.builder import Builder
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.transforms.dead_code_elimination import dce
from xdsl.utils.exceptions import VerifyException

from qnnc.dialects.base import check_tensor_type
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import Array, DType, tensor_type
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.arguments import to_ints
from qnnc.frontend.onnx.analysis import (
    DEFAULT_DOMAINS,
    describe,
    needed_nodes,
    op_type_of,
    refuse_unsupported,
    without_functions,
)
from qnnc.frontend.onnx.converters import CONVERTERS
from qnnc.frontend.onnx.node import Node, Result
from qnnc.frontend.onnx.values import (
    Tensor,
    boundary_dtype,
    convert,
    dtype_of_value,
    empty,
    hold,
    is_empty,
    materialize,
    read_tensor,
    shape_of_value,
    tensor_dtype,
)

_OLDEST_OPSET = 10


class EmptyOutputError(UnsupportedError):
    """The IR has no empty tensors, but a caller can return `value` in that output's place."""

    def __init__(self, name: str, value: Array) -> None:
        super().__init__(name, value)
        self.name, self.value = name, value

    def __str__(self) -> str:
        return f"output {self.name!r} is empty, of shape {self.value.shape}, which is not supported"


def import_model(
    model: onnx.ModelProto,
    shapes: Mapping[str, Sequence[int]] | None = None,
    outputs: Sequence[str] | None = None,
) -> ModuleOp:
    """The model as written, with `shapes` fixing input sizes, and cut at `outputs` if given."""
    graph = without_functions(model).graph
    outputs = [output.name for output in graph.output] if outputs is None else list(outputs)
    nodes = needed_nodes(graph, outputs)
    refuse_unsupported(nodes)
    opset = _opset(model, nodes)

    constants = {each.name: read_tensor(each) for each in graph.initializer}
    inputs = [each for each in graph.input if each.name not in constants]
    types = _input_types(inputs, shapes or {})
    body = Block(arg_types=types.values())
    builder = Builder(InsertPoint.at_end(body))
    tensors = {name: hold(builder, array, array.dtype) for name, array in constants.items()}
    for each, argument in zip(inputs, body.args, strict=True):
        tensors[each.name] = hold(builder, argument, input_dtype(each))

    for proto in nodes:
        operands = [_look_up(tensors, name, graph) if name else None for name in proto.input]
        with _blaming(describe(proto)):
            results = _convert(Node(proto, op_type_of(proto), operands, opset, builder))
        tensors.update(zip(proto.output, results, strict=False))

    results = [_output(builder, name, _look_up(tensors, name, graph)) for name in outputs]
    module = Program.create(body, results, list(types), outputs).module
    dce(module)
    return module


@contextmanager
def _blaming(culprit: str) -> Iterator[None]:
    try:
        yield
    except (ModelError, VerifyException) as error:
        kind = type(error) if isinstance(error, ModelError) else ModelError
        raise kind(f"{culprit}: {error}") from None


def _convert(node: Node) -> list[Tensor]:
    def as_tensor(result: Result) -> Tensor:
        if isinstance(result, Tensor):
            return hold(node.builder, *result)
        held = dtype_of_value(result)
        alike = (each for each in node.tensors if each and dtype_of_value(each.value) == held)
        return Tensor(result, next((each.stated for each in alike), held))

    results = CONVERTERS[node.op_type](node)
    return list(map(as_tensor, results if isinstance(results, list) else [results]))


def _look_up(tensors: Mapping[str, Tensor], name: str, graph: onnx.GraphProto) -> Tensor:
    if name not in tensors:
        writer = next(node for node in graph.node if name in node.output)
        index = list(writer.output).index(name)
        count = "first output is" if index == 1 else f"first {index} outputs are"
        raise UnsupportedError(f"{describe(writer)}: only its {count} supported")
    return tensors[name]


def _output(builder: Builder, name: str, tensor: Tensor) -> SSAValue:
    if is_empty(tensor.value):
        raise EmptyOutputError(name, empty(shape_of_value(tensor.value), tensor.stated))
    with _blaming(f"output {name!r}"):
        return materialize(builder, convert(builder, tensor.value, boundary_dtype(tensor.stated)))


def _opset(model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto]) -> int:
    versions = [each.version for each in model.opset_import if each.domain in DEFAULT_DOMAINS]
    opset = max(versions, default=onnx.defs.onnx_opset_version())

    def has_changed_since(op_type: str) -> bool:
        if not onnx.defs.has(op_type, _OLDEST_OPSET):
            return True
        return onnx.defs.get_schema(op_type, _OLDEST_OPSET).since_version > opset

    standard = (node.op_type for node in nodes if node.domain in DEFAULT_DOMAINS)
    if opset < _OLDEST_OPSET and any(map(has_changed_since, standard)):
        raise UnsupportedError(
            f"the model uses opset {opset}, and qnnc reads {_OLDEST_OPSET} or later; "
            "upgrade it with onnx.version_converter"
        )
    return opset


def input_dtype(input: onnx.ValueInfoProto) -> DType:
    with _blaming(f"input {input.name!r}"):
        if not input.type.HasField("tensor_type"):
            raise UnsupportedError("sequences, maps and optional values are not supported")
        return tensor_dtype(input.type.tensor_type.elem_type)


def _input_types(
    inputs: Sequence[onnx.ValueInfoProto], shapes: Mapping[str, Sequence[int]]
) -> dict[str, Attribute]:
    names = [each.name for each in inputs]
    if unknown := [name for name in shapes if name not in names]:
        raise ModelError(f"a shape is given for {unknown[0]!r}, but the inputs are {names}")
    types: dict[str, Attribute] = {}
    for each in inputs:
        dtype = boundary_dtype(input_dtype(each))
        with _blaming(f"input {each.name!r}"):
            if each.name in types:
                raise ModelError("it is listed twice")
            shape = _input_shape(each.type.tensor_type, shapes.get(each.name))
            if 0 in shape:
                raise UnsupportedError(
                    f"an empty tensor, of shape {tuple(shape)}, is not supported"
                )
            types[each.name] = tensor_type(shape, dtype)
            check_tensor_type(types[each.name])
    return types


def _input_shape(tensor: onnx.TypeProto.Tensor, given: Sequence[int] | None) -> Sequence[int]:
    declared = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or "?"
        for dim in tensor.shape.dim
    ]
    if given is None:
        fixed = [size for size in declared if isinstance(size, int)]
        if fixed != declared or not tensor.HasField("shape"):
            raise ModelError(f"its shape {declared} is not fixed; give it with shapes= or --shape")
        return fixed
    given = to_ints("its shape", given)
    agrees = len(given) == len(declared) and all(
        isinstance(size, str) or size == chosen
        for size, chosen in zip(declared, given, strict=True)
    )
    if tensor.HasField("shape") and not agrees:
        raise ModelError(f"its shape is {declared}, and cannot be {list(given)}")
    return given
