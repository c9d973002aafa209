"""Importing a graph: its inputs, each node in turn, and its outputs."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping, Sequence, Set
from copy import copy

import onnx
from xdsl.builder import Builder
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import VerifyException

from qnnc.artifact.limits import Allowance
from qnnc.artifact.sizes import OR_0, SizeNeeded, is_fixed, symbol, symbols_of
from qnnc.dialects.base import SizesDiffer, check_tensor_type
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import DType, Shape, dtype_of, tensor_type
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.lazy_constants import (
    convert,
    dtype_of_value,
    empty,
    known,
    shape_of_value,
    symbols_behind,
)
from qnnc.frontend.emit.node import blaming
from qnnc.frontend.emit.scope import Scope
from qnnc.frontend.onnx.agreement import with_agreeing_inputs
from qnnc.frontend.onnx.data_dependent_sizes.tracking import Counts
from qnnc.frontend.onnx.element_types import Tensor, boundary_dtype, hold, read_tensor, tensor_dtype
from qnnc.frontend.onnx.graph_queries import (
    describe,
    needed_nodes,
    op_type_of,
    tensors_read,
)
from qnnc.frontend.onnx.node import Node, Result, node_name, subgraphs
from qnnc.frontend.onnx.ops import CONVERTERS
from qnnc.frontend.onnx.ops.small_floats import check_small_floats
from qnnc.frontend.onnx.placeholders import as_set
from qnnc.frontend.onnx.sequence_forms import Container, Item
from qnnc.frontend.onnx.unread_attributes import check_attributes
from qnnc.transforms.worklist import apply_rules

_ONLY_TENSORS = "sequences, maps and optional values are not supported as inputs or outputs"


class Importer:
    """Takes a graph's inputs, then its nodes in the order of running, and then its outputs."""

    def __init__(self, opset: int, needed: Set[str], pads_rows: bool = False) -> None:
        """`needed` are the tensors that are outputs, or that a node reads.

        With `pads_rows`, NonMaxSuppression's result keeps its largest size, as `Counts` explains.
        """
        self.tensors: MutableMapping[str, Item] = {}
        self._opset, self._needed = opset, needed
        self._body = Block()
        self._builder = Builder(InsertPoint.at_end(self._body))
        self._input_names: list[str] = []
        self._stored: set[str] = set()
        self._scope, self._allowance = Scope(), Allowance()
        self._counts = Counts(_convert) if pads_rows else None

    def add_constant(self, constant: onnx.TensorProto) -> None:
        array = read_tensor(constant)
        self.tensors[constant.name] = hold(self._builder, array, array.dtype)
        self._stored.add(constant.name)

    def add_input(self, name: str, shape: Shape, stated: DType) -> None:
        with blaming(f"input {name!r}"):
            # No type has a fixed size of 0, so such an axis is a symbol that must be 0.
            sizes = [size or symbol(f"{name}_{axis}{OR_0}") for axis, size in enumerate(shape)]
            check_tensor_type(type := tensor_type(sizes, boundary_dtype(stated)))
        argument = self._body.insert_arg(type, len(self._input_names))
        self._scope.given.update(symbols_of(*sizes))
        if 0 in shape:
            assert self._scope.assumptions is not None
            self._scope.assumptions.extend(-each for each in sizes if each not in shape)
            argument = empty(shape, dtype_of(type)) if is_fixed(*shape) else argument
        self.tensors[name] = hold(self._builder, argument, stated)
        self._input_names.append(name)

    def add_node(self, proto: onnx.NodeProto) -> None:
        tensors, stored, allowance = self.tensors, self._stored, self._allowance
        operands = [tensors[name] if name else None for name in proto.input]
        # Layers that share weights each need their own form of them.
        allowance.grant(_bytes_of(tensors, filter(stored.__contains__, filter(None, proto.input))))
        if proto.op_type in ("Constant", "Identity") and stored.issuperset(proto.input):
            stored.update(proto.output)
        node = self._node(proto, operands)
        with blaming(describe(proto)):
            if node.containers and proto.op_type != "Identity":
                node = self._node(proto, [each and as_set(node, each) for each in operands])
            check_small_floats(node)
            try:
                results = self._counts.convert(node) if self._counts else _convert(node)
            except SizeNeeded as error:
                error.symbols = self._scope.with_origins(error.symbols)
                raise
            check_attributes(node, results)
            _check_outputs(proto, len(results), self._needed)
            tensors.update(zip(proto.output, results, strict=False))

    def _node(self, proto: onnx.NodeProto, operands: Sequence[Item | None]) -> Node:
        return Node(
            proto,
            [each if isinstance(each, Tensor) else None for each in operands],
            self._opset,
            self._import_graph,
            {n: each for n, each in enumerate(operands) if isinstance(each, Container)},
            op_type=op_type_of(proto),
            scope=self._scope,
            name=node_name(proto),
            arity=len(proto.input) + len(proto.output),
            builder=self._builder,
            allowance=self._allowance,
        )

    def _import_graph(
        self, node: Node, graph: onnx.GraphProto, inputs: Sequence[Item]
    ) -> list[Item]:
        """Its names hide those around it."""
        inner, outputs = copy(self), [each.name for each in graph.output]
        nodes = needed_nodes(graph, outputs, self.tensors.keys())
        inner.tensors, inner._stored = ChainMap({}, self.tensors), set(self._stored)
        inner._builder, inner._scope, inner._counts = node.builder, node.scope, None
        inner._needed = {*outputs, *(name for each in nodes for name in tensors_read(each))}
        for constant in graph.initializer:
            inner.add_constant(constant)
        inner.tensors.update(zip((each.name for each in graph.input), inputs, strict=True))
        for each in nodes:
            inner.add_node(each)
        results = [inner.tensors[name] for name in outputs]
        return results if node.op_type == "If" else [as_set(node, each) for each in results]

    def _output(self, name: str) -> SSAValue:
        node, (value, stated) = self._node(onnx.NodeProto(name=name), ()), self.output_tensor(name)
        with blaming(f"output {name!r}"):
            return node.maybe_empty(convert(self._builder, value, boundary_dtype(stated)))

    def output_tensor(self, name: str) -> Tensor:
        tensor = as_set(self._node(onnx.NodeProto(name=name), ()), self.tensors[name])
        if not isinstance(tensor, Tensor):
            raise UnsupportedError(f"output {name!r}: {_ONLY_TENSORS}")
        return tensor

    def finish(self, outputs: Sequence[str]) -> ModuleOp:
        builder, counts = self._builder, self._counts or Counts(_convert)
        self._allowance.grant(_bytes_of(self.tensors, self._stored.intersection(outputs)))
        named = [(name, self._output(name)) for name in outputs]
        padded = enumerate(map(counts.rows.get, outputs))
        if axes := {index: rows.axis for index, rows in padded if rows}:
            named.append(("true_shapes", counts.true_shapes(builder, named)))
        names, values = zip(*named, strict=True)
        program = Program.create(self._body, values, self._input_names, names)
        if axes:
            program.padded_axes = axes
        implied = program.all_conditions() if program.slots else ()
        program.conditions = [*(self._scope.assumptions or ()), *implied]
        apply_rules(program.module, [])  # erases what no output needs
        return program.module


def _bytes_of(tensors: Mapping[str, Item], names: Iterable[str]) -> int:
    arrays = (known(each.value) for name in names if isinstance(each := tensors[name], Tensor))
    return sum(array.nbytes for array in arrays if array is not None)


def _convert(node: Node) -> list[Item]:
    def as_item(result: Result) -> Item:
        if isinstance(result, Container):
            return result
        if isinstance(result, Tensor):
            return hold(node.builder, *result)
        held = dtype_of_value(result)
        alike = (each for each in node.tensors if each and dtype_of_value(each.value) == held)
        return Tensor(result, next((each.stated for each in alike), held))

    if node.op_type not in CONVERTERS:  # in a subgraph, which might have been left out
        raise UnsupportedError("it is not supported")
    try:
        results = CONVERTERS[node.op_type](node)
    except SizesDiffer as error:
        if (agreeing := with_agreeing_inputs(node, error)) is None:
            raise
        return _convert(agreeing)
    except (ModelError, VerifyException) as error:
        if subgraphs(node.proto):  # each of whose nodes has been through this
            raise
        if node.containers:  # no size would mend it
            raise
        # Shapes that do not match as symbols may yet match as numbers.
        values = [each.value for each in node.tensors if each]
        symbols = symbols_of(*(size for value in values for size in shape_of_value(value)))
        symbols = symbols.union(*map(symbols_behind, values))
        if symbols and not isinstance(error, UnsupportedError):
            raise SizeNeeded(str(error), symbols) from None
        raise
    return list(map(as_item, results if isinstance(results, list) else [results]))


def _check_outputs(node: onnx.NodeProto, count: int, needed: Set[str]) -> None:
    if not needed.isdisjoint(node.output[count:]):
        supported = "first output is" if count == 1 else f"first {count} outputs are"
        raise UnsupportedError(f"only its {supported} supported")


def input_dtype(input: onnx.ValueInfoProto) -> DType:
    with blaming(f"input {input.name!r}"):
        if not input.type.HasField("tensor_type"):
            raise UnsupportedError(_ONLY_TENSORS)
        return tensor_dtype(input.type.tensor_type.elem_type)
