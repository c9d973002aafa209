"""Which nodes of a graph are needed, in what order, and what they depend on."""

from collections.abc import Container, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

import onnx
from onnx.checker import ValidationError
from onnx.inliner import inline_local_functions

from qnnc.artifact.limits import MAX_NODES
from qnnc.dialects.verification import brief
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.onnx.function_calls import inlined_nodes
from qnnc.frontend.onnx.node import node_name, subgraphs
from qnnc.frontend.onnx.ops import CONSTANT_INPUTS

DEFAULT_DOMAINS = ("", "ai.onnx")
_READ_NO_VALUES = ("Shape", "Size", "EyeLike", "RandomNormalLike", "RandomUniformLike")


def without_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model, with each call of one of its own functions replaced by that function's nodes."""
    if inlined_nodes(model) > MAX_NODES:
        raise UnsupportedError(f"the model has more than {MAX_NODES:,} nodes, which is the limit")
    try:
        return inline_local_functions(model) if model.functions else model
    except (RuntimeError, ValueError, ValidationError) as error:
        raise ModelError(f"cannot inline the model's functions: {brief(error)}") from None


def op_type_of(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in DEFAULT_DOMAINS else f"{node.domain}.{node.op_type}"


def describe(node: onnx.NodeProto) -> str:
    return f"{op_type_of(node)} node {node_name(node)!r}"


def tensors_read(node: onnx.NodeProto) -> list[str]:
    """A node's inputs, and the tensors around it that its branches or its body use."""
    names = [name for name in node.input if name]
    return names + [name for graph in subgraphs(node) for name in outer_reads(graph)]


def outer_reads(graph: onnx.GraphProto) -> list[str]:
    """The tensors that a subgraph takes from the graphs around it."""
    own = {each.name for each in (*graph.initializer, *graph.input)}
    own.update(each.values.name for each in graph.sparse_initializer)
    own.update(name for inner in graph.node for name in inner.output)
    used = [name for inner in graph.node for name in tensors_read(inner)]
    return [name for name in (*used, *(each.name for each in graph.output)) if name not in own]


def read_by_one_branch(nodes: Sequence[onnx.NodeProto]) -> set[str]:
    """The tensors that the nodes read only within one of the two branches of an If."""
    sometimes, always = set[str](), set[str]()
    for node in nodes:
        ways = [set(outer_reads(graph)) for graph in subgraphs(node)]
        sometimes.update(*ways)
        always.update(node.input, set.intersection(*ways) if ways else ())
    return sometimes - always


def with_inner_nodes(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from with_inner_nodes(graph.node)


def values_read(node: onnx.NodeProto) -> Sequence[str]:
    """The inputs of which a node reads more than the shape and the type."""
    if node.op_type in _READ_NO_VALUES:
        return ()
    return node.input[:1] if node.op_type == "CastLike" else node.input


def needed_nodes(
    graph: onnx.GraphProto, outputs: Sequence[str], around: Container[str] = ()
) -> list[onnx.NodeProto]:
    """The nodes that `outputs` depend on, each after those that it reads.

    A subgraph may also read the tensors `around` it.
    """
    if not outputs:
        raise ModelError("the graph has no outputs")
    check_names(graph)
    nodes = list(graph.node)
    given = {each.name for each in (*graph.initializer, *graph.input)}
    writers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in given or writers.setdefault(name, index) != index:
                raise ModelError(f"{describe(node)} defines {name!r} a second time")

    def writers_of(names: Sequence[str], reader: str) -> list[int]:
        for name in names:
            if name not in writers and name not in given and name not in around:
                raise ModelError(f"{reader} names {name!r}, but the graph has no such tensor")
        return [writers[name] for name in names if name in writers]

    reads: dict[int, list[int]] = {}
    pending = writers_of(outputs, "the list of outputs")
    while pending:
        if (index := pending.pop()) not in reads:
            node = nodes[index]
            reads[index] = writers_of(tensors_read(node), describe(node))
            pending += reads[index]

    # The file's own order is kept where it is valid, because it decides the arena's size.
    if all(read < index for index in reads for read in reads[index]):
        return [nodes[index] for index in sorted(reads)]
    try:
        return [nodes[index] for index in TopologicalSorter(reads).static_order()]
    except CycleError as error:
        raise ModelError(f"the graph has a cycle at {describe(nodes[error.args[1][0]])}") from None


def check_names(graph: onnx.GraphProto) -> None:
    """Protobuf gives the bytes of a name that is not UTF-8."""
    values = (*graph.input, *graph.output, *graph.value_info)
    names = [graph.name, *(each.name for each in (*values, *graph.initializer))]
    names += [dim.dim_param for each in values for dim in each.type.tensor_type.shape.dim]
    for node in graph.node:
        names += [node.name, node.domain, node.op_type, *node.input, *node.output]
        names += [attribute.name for attribute in node.attribute]
        for inner in subgraphs(node):
            check_names(inner)
    for name in names:
        if isinstance(name, bytes):
            raise ModelError(f"the model is damaged: the name {name[:100]!r} is not UTF-8")


def needed_at_compile_time(nodes: Sequence[onnx.NodeProto]) -> set[str]:
    """The tensors whose values decide a shape or an axis. `nodes` are in the order of running."""
    needed: set[str] = set()
    for node in reversed(nodes):
        indices = CONSTANT_INPUTS[op_type_of(node)]
        for graph in subgraphs(node):
            needed |= needed_at_compile_time(graph.node)
            needed.update(tensors_read(node) if needed.intersection(node.output) else ())
        if needed.intersection(node.output):
            indices = range(len(values_read(node)))
        needed.update(name for index, name in enumerate(node.input) if name and index in indices)
    return needed
