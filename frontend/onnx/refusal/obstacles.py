"""Listing what keeps a graph from being imported: each kind once, and all on one screen."""

import re
from collections.abc import Callable, Iterable, Sequence
from textwrap import wrap

import onnx

from qnnc.errors import UnsupportedError
from qnnc.frontend.onnx.graph_queries import op_type_of
from qnnc.frontend.onnx.node import node_name, subgraphs
from qnnc.frontend.onnx.ops import CONVERTERS
from qnnc.frontend.onnx.refusal.remedies import remedy_for_op, with_remedy

_WIDTH, _HEIGHT = 100, 22
"""Of the list. A line that is wider counts as often as it wraps."""
_NODES_NAMED = 3
_LONGEST_NAME = 48
_PARTICULARS = re.compile(r"[(\[].*[)\]]|\b\d[\d,]*\b")
"""Shapes and numbers. Reasons that differ in no more are one obstacle."""


class Obstacles:
    def __init__(self) -> None:
        self._unknown: dict[str, list[str]] = {}
        """The nodes of each op that has no converter."""
        self._refused: dict[str, tuple[str, dict[str, list[str]]]] = {}
        """For each kind of reason: the first one, and the nodes of each op that have it."""
        self._of_graph: dict[str, list[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._unknown or self._refused or self._of_graph)

    def add_unknown(self, node: onnx.NodeProto, parent: onnx.NodeProto | None) -> None:
        self._unknown.setdefault(_clipped(op_type_of(node)), []).append(_name(node, parent))

    def add(self, node: onnx.NodeProto, parent: onnx.NodeProto | None, reason: str) -> None:
        _, nodes = self._refused.setdefault(_PARTICULARS.sub("", reason), (reason, {}))
        nodes.setdefault(op_type_of(node), []).append(_name(node, parent))

    def add_of_graph(self, reason: str) -> None:
        """One that is not a node's, such as an input's."""
        self._of_graph.setdefault(re.sub("'.*'", "", reason), []).append(reason)

    def lines(self, explain: Callable[[str], str] = str) -> list[str]:
        """In the most detail that fits. `explain` may add to each reason."""
        others = [
            with_remedy(first + (f" (and {len(rest):,} more alike)" if rest else ""))
            for first, *rest in self._of_graph.values()
        ]
        others += [
            f"{_culprits(nodes)}: {with_remedy(explain(reason))}"
            for reason, nodes in self._refused.values()
        ]
        forms = self._by_op(_NODES_NAMED), self._by_op(1), self._by_remedy()
        for unknown in forms:
            if _height(unknown) + _height(others) <= _HEIGHT:
                return [*unknown, *others]
        unknown = self._names_alone(max(_HEIGHT - _height(others), _HEIGHT // 2))
        return [*unknown, *_first_lines(others, _HEIGHT - _height(unknown))]

    def _by_op(self, named: int) -> list[str]:
        lines = [
            f"  {op_type}: {_listed(names, named)}; {remedy_for_op(op_type)}"
            for op_type, names in sorted(self._unknown.items())
        ]
        return lines and ["unsupported ONNX ops, with their nodes:", *lines]

    def _by_remedy(self) -> list[str]:
        groups: dict[str, list[str]] = {}
        for op_type, names in sorted(self._unknown.items()):
            groups.setdefault(remedy_for_op(op_type), []).append(f"{op_type}: {names[0]}")
        lines = [f"  {', '.join(ops)}; {remedy}" for remedy, ops in groups.items()]
        return lines and ["unsupported ONNX ops, each with a node:", *lines]

    def _names_alone(self, height: int) -> list[str]:
        if not self._unknown:
            return []
        names = wrap(", ".join(sorted(self._unknown)), _WIDTH - 2, break_on_hyphens=False)
        title = f"{len(self._unknown):,} unsupported ONNX ops; write them with supported ones:"
        lines = [title, *(f"  {each}" for each in names)]
        return lines if len(lines) <= height else [*lines[: height - 1], "  ..."]


def refuse_unknown_ops(nodes: Sequence[onnx.NodeProto]) -> None:
    """For a caller that knows nothing yet of the inputs."""
    obstacles = Obstacles()
    pending: list[tuple[onnx.NodeProto, onnx.NodeProto | None]] = [(node, None) for node in nodes]
    for node, parent in pending:
        if op_type_of(node) not in CONVERTERS:
            obstacles.add_unknown(node, parent)
        pending += [(inner, node) for graph in subgraphs(node) for inner in graph.node]
    if obstacles:
        raise UnsupportedError("\n".join(obstacles.lines()))


def _clipped(name: str) -> str:
    """The end of a name tells more than its start."""
    return name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}"


def _name(node: onnx.NodeProto, parent: onnx.NodeProto | None) -> str:
    name = repr(_clipped(node_name(node)))
    return name if parent is None else f"{name} (in {_clipped(parent.op_type)})"


def _more(count: int, of: str = "") -> str:
    return f" and {count:,} more{of}" if count > 0 else ""


def _listed(names: Sequence[str], named: int) -> str:
    while named > 1 and len("".join(names[:named])) > _LONGEST_NAME:
        named -= 1
    return ", ".join(names[:named]) + _more(len(names) - named)


def _culprits(nodes: dict[str, list[str]]) -> str:
    (op_type, names), *others = nodes.items()
    count = sum(map(len, nodes.values())) - 1
    of = f" ({', '.join(nodes)})" if others else ""
    return f"{op_type} node {names[0]}{_more(count, of)}"


def _height(lines: Iterable[str]) -> int:
    return sum(-(-len(line) // _WIDTH) for line in lines)


def _first_lines(lines: Sequence[str], height: int) -> list[str]:
    if _height(lines) <= height:
        return list(lines)
    count = next(count for count in range(len(lines)) if _height(lines[: count + 1]) >= height)
    return [*lines[:count], f"and {len(lines) - count:,} more obstacles"]
