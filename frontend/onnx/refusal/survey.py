"""Finding all that keeps a graph from being imported.

The import goes on past a refused node, with stand-ins for its results. What depends on a stand-in
is *lost*: no cut can keep it, and an error there counts only if no wrong guess can be its cause.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import onnx

from qnnc.artifact.sizes import OR_0, SizeNeeded, substitute, symbols_of, unmarked, with_places
from qnnc.dialects.base import SizesDiffer
from qnnc.dialects.tensors import Shape
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.lazy_constants import is_empty
from qnnc.frontend.emit.node import ConstantNeeded
from qnnc.frontend.emit.scope import StartsEmpty
from qnnc.frontend.onnx.element_types import supported
from qnnc.frontend.onnx.graph_queries import (
    describe,
    op_type_of,
    tensors_read,
    values_read,
    with_inner_nodes,
)
from qnnc.frontend.onnx.importer import Importer, input_dtype
from qnnc.frontend.onnx.input_shapes import (
    Shapes,
    input_names,
    input_shapes,
    with_zero_allowed,
)
from qnnc.frontend.onnx.node import subgraphs
from qnnc.frontend.onnx.ops import CONSTANT_INPUTS, CONVERTERS
from qnnc.frontend.onnx.refusal.cut_advice import cut_advice
from qnnc.frontend.onnx.refusal.obstacles import Obstacles
from qnnc.frontend.onnx.refusal.stand_in_inputs import StandIns, input_role
from qnnc.frontend.shapes import merge_symbols

_DEPENDS_ON_SIZES = re.compile(r"\b(shape|sizes|empty|limit)\b")
_TRIAL_SIZE = 224
"""For a symbol that cannot stay one. Image models take it, and so do most tables of positions."""


def refusal(
    graph: onnx.GraphProto,
    nodes: Sequence[onnx.NodeProto],
    opset: int,
    chosen: Shapes,
    outputs: Sequence[str],
) -> str:
    """The obstacles, and where to cut the graph before them. `nodes` are in running order."""
    try:
        declared, problem = input_shapes(graph, chosen), None
    except ModelError as error:
        declared, problem = {}, str(error)
    shapes, fixed = declared, dict[str, str]()
    while True:
        survey = _Survey(graph, nodes, opset, outputs, has_trial_sizes=bool(fixed))
        try:
            survey.run(shapes, problem)
            break
        except StartsEmpty as found:
            shapes = with_zero_allowed(shapes, found.name)
        except SizeNeeded as error:
            if isinstance(error, SizesDiffer) and (merged := merge_symbols(shapes, error)):
                shapes = merged
            else:
                values = _trial_values(shapes, error.symbols)
                fixed.update(dict.fromkeys(values, survey.current))
                shapes = {
                    name: tuple(substitute(size, values) for size in shape)
                    for name, shape in shapes.items()
                }
    if not survey.obstacles:
        return ""
    if fixed:
        names, culprit = " and ".join(map(repr, fixed)), next(iter(fixed.values()))
        reason = with_places(f"{culprit}: {names} cannot stay symbolic", declared)
        survey.obstacles.add_of_graph(f"{reason}; give shapes= or --shape, for a cut too")
    lines = survey.obstacles.lines(lambda reason: with_places(reason, declared))
    lines += cut_advice(nodes, survey.possible_cuts(), survey.lost, survey.data, outputs)
    return "\n".join(lines)


def _trial_values(shapes: Mapping[str, Shape], symbols: frozenset[str]) -> dict[str, int]:
    """For the innermost of `symbols`, as the compiler would fix them."""
    places = [
        (axis, name, len(shape))
        for shape in shapes.values()
        for axis, size in enumerate(shape)
        for name in symbols_of(size)
        if name.removesuffix(OR_0) in symbols
    ]
    axis, name, rank = max(places)
    return {name: 1 if axis == 0 and rank > 1 else _TRIAL_SIZE}


class _Survey:
    def __init__(
        self,
        graph: onnx.GraphProto,
        nodes: Sequence[onnx.NodeProto],
        opset: int,
        outputs: Sequence[str],
        has_trial_sizes: bool,
    ) -> None:
        self._graph, self._nodes, self._opset = graph, nodes, opset
        self._has_trial_sizes = has_trial_sizes
        needed = {*outputs, *(name for node in nodes for name in tensors_read(node))}
        self._importer = Importer(opset, needed)
        self._stand_ins = StandIns(self._importer, opset)
        self._symbols: set[str] = set()
        self._can_be_cut = True
        self.obstacles = Obstacles()
        self.current = ""
        """The node that is being imported."""
        self.lost: set[str] = set()
        self.data = set(input_names(graph))
        """The tensors whose values depend on those of the inputs, or on chance."""

    def run(self, shapes: Mapping[str, Shape], problem: str | None) -> None:
        """Raises `SizeNeeded` for a symbol of the inputs, where no stand-in can be the cause."""
        sizes = (unmarked(size) for shape in shapes.values() for size in shape)
        self._symbols = symbols_of(*sizes)
        self._stand_ins.declare(self._graph)
        with self._of_the_whole_graph():
            if problem:
                raise ModelError(problem)
        for constant in self._graph.initializer:
            with self._of_the_whole_graph():
                self._importer.add_constant(constant)
        for input in self._graph.input:
            if input.name in shapes:
                with self._of_the_whole_graph():
                    self._importer.add_input(input.name, shapes[input.name], input_dtype(input))
        for node in self._nodes:
            self._visit(node)

    def possible_cuts(self) -> set[str]:
        """The tensors that are computed from the inputs, and can be outputs."""
        inputs = set(input_names(self._graph) if self._can_be_cut else ())
        variable, possible = set(inputs), set[str]()
        for node in self._nodes:
            if self.lost.isdisjoint(node.output) and not variable.isdisjoint(node.input):
                variable.update(filter(None, node.output))
        for name in (variable - inputs) & self._importer.tensors.keys():
            with suppress(UnsupportedError):
                value, stated = self._importer.output_tensor(name)
                supported(stated)
                if not is_empty(value):
                    possible.add(name)
        return possible

    @contextmanager
    def _of_the_whole_graph(self) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            self.obstacles.add_of_graph(str(error))
            self._can_be_cut = False

    def _visit(self, node: onnx.NodeProto, parent: onnx.NodeProto | None = None) -> None:
        for name in filter(None, node.input):
            if name not in self._importer.tensors:
                self._stand_ins.add(name)
                self.lost.add(name)
        inner = [*with_inner_nodes([node])]
        if op_type_of(node) not in CONVERTERS:
            self.obstacles.add_unknown(node, parent)
            is_lost, is_imported = True, False
        elif inner[1:] and not self._can_try_whole(node, inner):
            is_lost, is_imported = True, False
        else:
            is_lost = parent is not None or not self.lost.isdisjoint(node.input)
            is_imported = self._try(node, parent, is_lost)

        read = tensors_read(node) if inner[1:] else values_read(node)
        for graph in subgraphs(node) if is_lost else ():
            self._visit_subgraph(graph, node)
        if not self.data.isdisjoint(read):
            self.data.update(filter(None, node.output))
        if is_lost or not is_imported:
            self.lost.update(filter(None, node.output))
        if not is_imported:
            self._stand_ins.add_results(node)

    def _can_try_whole(self, node: onnx.NodeProto, inner: Sequence[onnx.NodeProto]) -> bool:
        """Otherwise the nodes inside it are tried one by one."""
        is_known = all(op_type_of(each) in CONVERTERS for each in inner)
        read = tensors_read(node)
        return is_known and self.lost.isdisjoint(read) and {*read} <= self._importer.tensors.keys()

    def _visit_subgraph(self, graph: onnx.GraphProto, parent: onnx.NodeProto) -> None:
        self._stand_ins.declare(graph)
        for constant in graph.initializer:
            with suppress(ModelError):
                self._importer.add_constant(constant)
        for node in graph.node:
            self._visit(node, parent)

    def _try(self, node: onnx.NodeProto, parent: onnx.NodeProto | None, is_lost: bool) -> bool:
        """Whether the node was imported."""
        self.current = describe(node)
        try:
            self._importer.add_node(node)
            return True
        except ModelError as error:
            if isinstance(error, SizeNeeded) and not is_lost and error.symbols & self._symbols:
                raise
            reason = str(error).removeprefix(f"{self.current}: ")
            is_certain = not is_lost and (
                isinstance(error, ConstantNeeded) or not self._has_trial_sizes
            )
            if is_certain or _holds_for_any_sizes(error, reason):
                self.obstacles.add(node, parent, reason)
            elif (role := self._computed_constant(node)) is not None:
                self.obstacles.add(node, parent, f"its {role} must be a constant")
            return False

    def _computed_constant(self, node: onnx.NodeProto) -> str | None:
        """The role of an input that must be known at compile time, but depends on data."""
        for index in CONSTANT_INPUTS[op_type_of(node)]:
            if index < len(node.input) and node.input[index] in self.data:
                return input_role(node, index, self._opset)
        return None


def _holds_for_any_sizes(error: ModelError, reason: str) -> bool:
    is_about_sizes = isinstance(error, SizeNeeded | ConstantNeeded)
    is_valid = isinstance(error, UnsupportedError)
    return is_valid and not is_about_sizes and not _DEPENDS_ON_SIZES.search(reason)
