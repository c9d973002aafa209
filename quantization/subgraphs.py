"""Branches, loops and recurrent layers. They stay float, and keep what they read around them."""

from collections.abc import Callable, Iterator, Sequence

from onnx import NodeProto

from qnnc.frontend.onnx.graph_queries import outer_reads, with_inner_nodes
from qnnc.frontend.onnx.node import subgraphs

_RECURRENT_OPS = frozenset({"GRU", "LSTM", "RNN"})
_MOST_NAMED = 5


def is_left_float(node: NodeProto) -> bool:
    return node.op_type in _RECURRENT_OPS or bool(subgraphs(node))


def listed(names: Sequence[str]) -> str:
    """For a message."""
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def names_in(nodes: Sequence[NodeProto]) -> Iterator[str]:
    """Of the nodes and of what they define. ONNX lets no subgraph repeat a name around it."""
    for node in with_inner_nodes(nodes):
        yield from (node.name, *node.output)
        for graph in subgraphs(node):
            yield from (each.name for each in (*graph.input, *graph.initializer))
            yield from (each.values.name for each in graph.sparse_initializer)


def rename_reads(node: NodeProto, rename: Callable[[str], str]) -> None:
    """Its inputs, and the tensors around it that its subgraphs use."""
    node.input[:] = [name and rename(name) for name in node.input]
    for graph in subgraphs(node):
        outer = {name: rename(name) for name in outer_reads(graph)}
        for inner in graph.node:
            rename_reads(inner, lambda name, outer=outer: outer.get(name, name))
        for value in (*graph.output, *graph.value_info):
            value.name = outer.get(value.name, value.name)
