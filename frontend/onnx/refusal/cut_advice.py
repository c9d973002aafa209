"""Where to cut a graph that cannot be compiled whole."""

from collections.abc import Sequence, Set

import onnx

from qnnc.frontend.onnx.graph_queries import tensors_read

_LONGEST_LIST = 300
"""In characters. A name cannot be shortened, so one that is longer is never suggested."""


def cut_advice(
    nodes: Sequence[onnx.NodeProto],
    possible: Set[str],
    lost: Set[str],
    data: Set[str],
    outputs: Sequence[str],
) -> list[str]:
    """Names the `possible` tensors that are outputs, or that the node of a `lost` one reads.

    If they are too many, it prefers those that hold `data`, and then those that take most steps.
    """
    wanted, depths = list(outputs), dict[str, int]()
    for node in nodes:
        read = tensors_read(node)
        depth = 1 + max((depths.get(name, 0) for name in read), default=0)
        depths.update(dict.fromkeys(node.output, depth))
        if not lost.isdisjoint(node.output):
            wanted += read
    frontier = [name for name in dict.fromkeys(wanted) if name in possible]

    names, room = list(frontier), _LONGEST_LIST
    if len(repr(frontier)) > room:
        names.clear()
        holding_data = [name for name in frontier if name in data]
        for name in sorted(holding_data or frontier, key=lambda name: -depths[name]):
            if (length := len(repr([name]))) <= room:
                names.append(name)
                room -= length
    if not names:
        return []
    if names == frontier:
        part = "all that comes before"
    else:
        part = f"the deepest {len(names)} of the {len(frontier):,} tensors that come before"
    return [f"to compile {part}, cut the graph with", f"  outputs={names}"]
