"""Counting the nodes behind the calls of a model's own functions."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

import onnx

from qnnc.errors import ModelError

_Callee = tuple[str, str, str]
"""The domain, the name and the overload."""


def inlined_nodes(model: onnx.ModelProto) -> int:
    """Counted first, because thirty functions that each call the last twice make a billion."""
    if not model.functions:
        return len(model.graph.node)
    calls = {(f.domain, f.name, f.overload): list(_callees(f.node)) for f in model.functions}
    counts: dict[_Callee, int] = {}
    try:
        for callee in TopologicalSorter(calls).static_order():
            counts[callee] = 1 + sum(map(counts.__getitem__, calls.get(callee, ())))
    except CycleError as error:
        raise ModelError(f"the function {error.args[1][0][1]!r} calls itself") from None
    return sum(counts.get(callee, 1) for callee in _callees(model.graph.node))


def _callees(nodes: Iterable[onnx.NodeProto]) -> Iterator[_Callee]:
    for node in nodes:
        yield node.domain, node.op_type, node.overload
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from _callees(graph.node)
