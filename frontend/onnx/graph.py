"""Importing a graph: its inputs, each node in turn, and its outputs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from itertools import filterfalse

import onnx
from xdsl.builder import Builder
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.transforms.dead_code_elimination import dce
from xdsl.utils.exceptions import VerifyException

from qnnc.dialects.base import SizesDiffer, check_tensor_type
from qnnc.dialects.limits import Allowance
from qnnc.dialects.program import Program
from qnnc.dialects.sizes import SizeNeeded, symbols_of
from qnnc.dialects.tensors import Array, DType, Shape, tensor_type
from qnnc.dialects.verification import brief
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.onnx.analysis import (
    DEFAULT_DOMAINS,
    describe,
    needed_nodes,
    op_type_of,
    tensors_read,
    without_functions,
)
from qnnc.frontend.onnx.attributes import check_attributes
from qnnc.frontend.onnx.converters import CONVERTERS
from qnnc.frontend.onnx.counts import Counts
from qnnc.frontend.onnx.cuts import Refusals
from qnnc.frontend.onnx.inputs import Shapes, input_names, input_shapes, merge_symbols
from qnnc.frontend.onnx.node import Node, Result
from qnnc.frontend.onnx.values import (
    Tensor,
    boundary_dtype,
    convert,
    dtype_of_value,
    empty,
    hold,
    is_empty,
    known,
    materialize,
    read_tensor,
    shape_of_value,
    symbols_behind,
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
    model: onnx.ModelProto, shapes: Shapes | None = None, outputs: Sequence[str] | None = None
) -> ModuleOp:
    """The model as written, with `shapes` fixing input sizes, and cut at `outputs` if given.

    Raises `SizeNeeded` if a size that is left symbolic cannot be.
    """
    graph = without_functions(model).graph
    outputs = [output.name for output in graph.output] if outputs is None else list(outputs)
    nodes = needed_nodes(graph, outputs)
    refusals = Refusals(nodes, input_names(graph), outputs)
    with refusals.reported_first():
        opset, sizes = _opset(model, nodes), input_shapes(graph, shapes or {})
        while True:
            try:
                return _import_graph(graph, nodes, opset, sizes, outputs, refusals)
            except SizesDiffer as error:
                # Files often give each input's batch a name of its own.
                if (merged := merge_symbols(sizes, *error.pair)) is None:
                    raise
                sizes = merged


def _import_graph(
    graph: onnx.GraphProto,
    nodes: Sequence[onnx.NodeProto],
    opset: int,
    shapes: Mapping[str, Shape],
    outputs: Sequence[str],
    refusals: Refusals,
) -> ModuleOp:
    constants = {each.name: read_tensor(each) for each in graph.initializer}
    inputs = [each for each in graph.input if each.name not in constants]
    types = {each.name: _input_type(each, shapes[each.name]) for each in inputs}
    body = Block(arg_types=types.values())
    builder = Builder(InsertPoint.at_end(body))
    tensors = {name: hold(builder, array, array.dtype) for name, array in constants.items()}
    for each, argument in zip(inputs, body.args, strict=True):
        tensors[each.name] = hold(builder, argument, input_dtype(each))

    assumptions: list[int] = []
    counts, allowance = Counts(_convert), Allowance()
    stored = set(constants)
    needed = {*outputs, *(name for proto in nodes for name in tensors_read(proto))}
    for proto in filterfalse(refusals.rules_out, nodes):
        operands = [tensors[name] if name else None for name in proto.input]
        # Layers that share weights each need their own form of them.
        allowance.grant(_bytes_of(tensors, filter(stored.__contains__, filter(None, proto.input))))
        if proto.op_type in ("Constant", "Identity") and stored.issuperset(proto.input):
            stored.update(proto.output)
        node = Node(proto, op_type_of(proto), operands, opset, builder, assumptions, allowance)
        with refusals.noting(proto), _blaming(describe(proto)):
            results = counts.convert(node)
            check_attributes(node, results)
            _check_outputs(proto, len(results), needed)
            tensors.update(zip(proto.output, results, strict=False))
    if refusals:
        refusals.empty_tensors.update(name for name in tensors if is_empty(tensors[name].value))
        raise refusals.error()

    allowance.grant(_bytes_of(tensors, stored.intersection(outputs)))
    named = [(name, _output(builder, name, tensors[name], allowance)) for name in outputs]
    axes = {index: rows.axis for index, rows in enumerate(map(counts.rows.get, outputs)) if rows}
    if axes:
        named.append(("true_shapes", counts.true_shapes(builder, named)))
    names, values = zip(*named, strict=True)
    program = Program.create(body, values, list(types), names)
    if axes:
        program.padded_axes = axes
    program.conditions = [*assumptions, *(program.all_conditions() if program.symbols else ())]
    dce(program.module)
    return program.module


def _bytes_of(tensors: Mapping[str, Tensor], names: Iterable[str]) -> int:
    arrays = (known(tensors[name].value) for name in names)
    return sum(array.nbytes for array in arrays if array is not None)


@contextmanager
def _blaming(culprit: str) -> Iterator[None]:
    try:
        yield
    except SizeNeeded as error:
        error.args = (f"{culprit}: {error}",)
        raise
    except (ModelError, VerifyException) as error:
        kind = type(error) if isinstance(error, ModelError) else ModelError
        raise kind(f"{culprit}: {brief(error)}") from None
    except MemoryError:
        raise ModelError(f"{culprit}: out of memory") from None


def _convert(node: Node) -> list[Tensor]:
    def as_tensor(result: Result) -> Tensor:
        if isinstance(result, Tensor):
            return hold(node.builder, *result)
        held = dtype_of_value(result)
        alike = (each for each in node.tensors if each and dtype_of_value(each.value) == held)
        return Tensor(result, next((each.stated for each in alike), held))

    try:
        results = CONVERTERS[node.op_type](node)
    except (ModelError, VerifyException) as error:
        # Shapes that do not match as symbols may yet match as numbers.
        values = [each.value for each in node.tensors if each]
        symbols = symbols_of(*(size for value in values for size in shape_of_value(value)))
        symbols = symbols.union(*map(symbols_behind, values))
        if symbols and not isinstance(error, UnsupportedError):
            raise SizeNeeded(str(error), symbols) from None
        raise
    return list(map(as_tensor, results if isinstance(results, list) else [results]))


def _check_outputs(node: onnx.NodeProto, count: int, needed: Set[str]) -> None:
    if not needed.isdisjoint(node.output[count:]):
        supported = "first output is" if count == 1 else f"first {count} outputs are"
        raise UnsupportedError(f"only its {supported} supported")


def _output(builder: Builder, name: str, tensor: Tensor, allowance: Allowance) -> SSAValue:
    if is_empty(tensor.value):
        raise EmptyOutputError(name, empty(shape_of_value(tensor.value), tensor.stated))
    with _blaming(f"output {name!r}"):
        if not isinstance(tensor.value, SSAValue):
            allowance.spend(tensor.value.shape, tensor.value.itemsize)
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


def _input_type(input: onnx.ValueInfoProto, shape: Shape) -> Attribute:
    dtype = boundary_dtype(input_dtype(input))
    with _blaming(f"input {input.name!r}"):
        if 0 in shape:
            raise UnsupportedError(f"an empty tensor, of shape {shape}, is not supported")
        check_tensor_type(type := tensor_type(shape, dtype))
    return type
