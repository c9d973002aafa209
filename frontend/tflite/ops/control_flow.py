"""Ops that call subgraphs, and resource variables."""

from collections.abc import Sequence
from typing import Any

from xdsl.ir import Block, SSAValue

from qnnc.artifact.sizes import Size
from qnnc.dialects.base import check_dtype
from qnnc.dialects.tensors import BOOL
from qnnc.errors import ModelError
from qnnc.frontend.emit import regions
from qnnc.frontend.emit.lazy_constants import Value, known
from qnnc.frontend.tflite.graph import Operator
from qnnc.frontend.tflite.node import Item, Node, converts
from qnnc.frontend.tflite.variables import Handle


def _items(node: Node, first: int = 0) -> list[Item]:
    return [node.item(index) for index in range(first, len(node.items))]


def _tensors(node: Node, items: Sequence[Item]) -> list[SSAValue]:
    holder = node.standing_for(node.operator, items)
    return [holder.maybe_empty(holder.value(index)) for index in range(len(items))]


def _flag(node: Node, items: Sequence[Item]) -> SSAValue:
    if len(items) != 1:
        raise ModelError(f"a condition is one tensor, not {len(items)}")
    check_dtype("its condition", flag := _tensors(node, items)[0], [BOOL])
    return node.reshape(flag, ())


@converts("STABLEHLO_COMPOSITE")
def composite(node: Node) -> list[Item]:
    return node.call(node, node.option("decomposition_subgraph_index"), _items(node))


@converts("IF")
def branch(node: Node) -> list[Any]:
    graphs = node.option("then_subgraph_index"), node.option("else_subgraph_index")
    if (taken := known(flag := _flag(node, [node.item(0)]))) is not None:
        return node.call(node, graphs[not taken], _items(node, 1))
    blocks, values = [Block(), Block()], list[list[SSAValue]]()
    for graph, inner in zip(graphs, map(node.inside, blocks), strict=True):
        values.append(_tensors(inner, inner.call(inner, graph, _items(node, 1))))
    if len(values[0]) != len(values[1]):
        raise ModelError("its branches must have equally many outputs")
    return regions.branch(node, flag, blocks, values)


@converts("WHILE")
def loop(node: Node) -> list[Item]:
    """What the body only passes on stays outside, so that weights remain constants."""
    condition, body = node.option("cond_subgraph_index"), node.option("body_subgraph_index")
    given = _items(node)
    places = sorted({*range(len(given))} - node.passed_on(body))

    def with_others(carried: Sequence[SSAValue]) -> list[Item]:
        changed = dict(zip(places, carried, strict=True))
        return [changed.get(place, item) for place, item in enumerate(given)]

    def step(inner: Node, _: Size, carried: Sequence[SSAValue]) -> regions.Step:
        if len(results := inner.call(inner, body, with_others(carried))) != len(given):
            raise ModelError(f"its body must have {len(given)} outputs, not {len(results)}")
        goes_on = _flag(inner, inner.call(inner, condition, results))
        return regions.Step(_tensors(inner, [results[place] for place in places]), (), goes_on)

    starts = _flag(node, node.call(node, condition, given))
    initial = _tensors(node, [given[place] for place in places])
    return with_others(regions.loop(node, None, initial, step, starts))


@converts("CALL_ONCE")
def initialize(node: Node) -> list[Item]:
    node.variables.is_initializing = True
    node.call(node, node.option("init_subgraph_index"), [])
    node.variables.is_initializing = False
    return []


def handle_of(operator: Operator) -> Handle:
    return Handle(operator.options.get("container", ""), operator.options.get("shared_name", ""))


@converts("VAR_HANDLE")
def variable(node: Node) -> Handle:
    return handle_of(node.operator)


def _handle(node: Node) -> Handle:
    if not isinstance(handle := node.item(0), Handle):
        raise ModelError("its first input must be a resource")
    return handle


@converts("READ_VARIABLE")
def read_variable(node: Node) -> Value:
    return node.variables.read(node, _handle(node), node.output)


@converts("ASSIGN_VARIABLE")
def assign_variable(node: Node) -> list[Item]:
    node.variables.write(node, _handle(node), node.value(1))
    return []
