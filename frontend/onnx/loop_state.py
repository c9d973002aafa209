"""What an ONNX Loop takes from one step to the next, and how each value gets there."""

from collections.abc import Iterator, Sequence

from onnx import GraphProto
from xdsl.ir import SSAValue

from qnnc.dialects.tensors import shape_of
from qnnc.frontend.onnx.handed_on import Form, as_items, as_values, common_form, form_of
from qnnc.frontend.onnx.node import Node, subgraphs
from qnnc.frontend.onnx.sequence_forms import Item, Listed, Packed, TensorSequence
from qnnc.frontend.onnx.sequences import joined


class Revised(Exception):
    """A step gave a sequence that was not foreseen. The loop is to be emitted again."""


class LoopState:
    """A value that no step changes stays outside: weights must be constants to be packed.

    What the steps only append to a sequence is stacked as rows, so that no step copies the rest.
    All else is carried.
    """

    def __init__(self, body: GraphProto, initial: Sequence[Item]) -> None:
        self._initial, self._carried, self._added = initial, dict[int, Form](), dict[int, Form]()
        for place, item in enumerate(initial):
            given, result = body.input[2 + place].name, body.output[1 + place].name
            if result in _heirs(body, given, "Identity"):
                continue
            if isinstance(item, TensorSequence) and _only_appends(body, given, result):
                self._added[place] = None
            else:
                self._carried[place] = form_of(item)

    def start(self, node: Node) -> list[SSAValue]:
        return _values(node, self._initial, self._carried)

    def before_step(self, carried: Sequence[SSAValue]) -> list[Item]:
        return self._with(iter(carried), dict.fromkeys(self._added, Listed()))

    def after_step(self, node: Node, results: Sequence[Item]) -> tuple[list[SSAValue], ...]:
        """The values to carry, and the rows to stack."""
        before = dict(self._carried)
        for forms in (self._carried, self._added):
            for place, form in forms.items():
                new = form_of(results[place])
                forms[place] = common_form(form, new, node.scope.varies)
        for place, form in [*self._added.items()]:
            row = as_values(node, [results[place]], [form])
            if any(node.scope.varies(*shape_of(each)) for each in row):
                del self._added[place]
                self._carried[place] = form_of(self._initial[place])
        if self._carried != before:
            raise Revised
        return _values(node, results, self._carried), _values(node, results, self._added)

    def end(self, node: Node, results: Iterator[SSAValue]) -> list[Item]:
        """Takes its own of the loop's results."""
        items = self._with(results, {})
        for place, added in zip(
            self._added, as_items(results, [*self._added.values()]), strict=True
        ):
            if isinstance(added, Packed) and isinstance(start := items[place], TensorSequence):
                steps = (_without_steps(node, each) for each in (added.elements, added.extents))
                items[place] = joined(node, start, Packed(*steps, kind=added.kind))
        return items

    def _with(self, carried: Iterator[SSAValue], others: dict[int, Item]) -> list[Item]:
        changed = dict(
            zip(self._carried, as_items(carried, [*self._carried.values()]), strict=True)
        )
        return [(changed | others).get(*each) for each in enumerate(self._initial)]


def _values(node: Node, items: Sequence[Item], forms: dict[int, Form]) -> list[SSAValue]:
    return as_values(node, [items[place] for place in forms], [*forms.values()])


def _without_steps(node: Node, stack: SSAValue) -> SSAValue:
    steps, first, *others = shape_of(stack)
    return node.reshape(stack, (steps * first, *others))


def _heirs(body: GraphProto, name: str, *op_types: str) -> set[str]:
    """With all that such ops make of it, given no position."""
    names = {name}
    for each in body.node:
        if (
            each.op_type in op_types
            and names.intersection(each.input[:1])
            and not any(each.input[2:])
        ):
            names.update(each.output)
    return names


def _only_appends(body: GraphProto, given: str, result: str) -> bool:
    heirs = _heirs(body, given, "Identity", "SequenceInsert")
    return result in heirs and sum(name in heirs for name in _names_read(body)) == len(heirs)


def _names_read(graph: GraphProto) -> Iterator[str]:
    yield from (each.name for each in graph.output)
    for node in graph.node:
        yield from node.input
        for inner in subgraphs(node):
            yield from _names_read(inner)
