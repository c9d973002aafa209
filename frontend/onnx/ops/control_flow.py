"""If, Loop and Scan."""

from collections.abc import Sequence
from contextlib import suppress
from math import prod

import numpy as np
from onnx import AttributeProto, GraphProto
from xdsl.ir import Block, SSAValue

from qnnc.artifact.sizes import MAX_SIZE, Size, SizeNeeded, is_fixed, symbols_of
from qnnc.dialects import nn
from qnnc.dialects.base import SizesDiffer, check_axis
from qnnc.dialects.shortcuts import discard_block
from qnnc.dialects.tensors import BOOL, constant_value, dtype_of, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit import regions
from qnnc.frontend.emit.lazy_constants import dtype_of_value, shape_of_value, symbols_behind
from qnnc.frontend.emit.ranges import reverse, row_at
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.handed_on import as_items, as_values, common_form, form_of
from qnnc.frontend.onnx.loop_state import LoopState, Revised
from qnnc.frontend.onnx.node import Node, Result, converts
from qnnc.frontend.onnx.placeholders import with_placeholders
from qnnc.frontend.onnx.scan_outputs import loop_with_any_rows
from qnnc.frontend.onnx.sequence_forms import Item
from qnnc.transforms.size_arithmetic import sizes_in

_INT64 = np.dtype(np.int64)


def _flag(node: Node, tensor: Tensor) -> SSAValue:
    shape, dtype = shape_of_value(tensor.value), dtype_of_value(tensor.value)
    if dtype != BOOL or prod(shape) != 1:
        raise ModelError(f"its condition must be one bool, not {dtype} of shape {shape}")
    return node.reshape(node.materialize(tensor.value), ())


def _graph(node: Node, name: str, inputs: int, outputs: int) -> GraphProto:
    graph = node.attribute(name, AttributeProto.GRAPH)
    if len(graph.input) != inputs or len(graph.output) < outputs:
        raise ModelError(
            f"its {name} must have {inputs} inputs and {outputs} outputs, "
            f"not {len(graph.input)} and {len(graph.output)}"
        )
    return graph


def _tensors(items: Sequence[Item]) -> list[Tensor]:
    if len(tensors := [each for each in items if isinstance(each, Tensor)]) < len(items):
        raise ModelError("its body gives a sequence where a tensor is needed")
    return tensors


def _values(node: Node, tensors: Sequence[Tensor]) -> list[SSAValue]:
    return [node.maybe_empty(each.value) for each in tensors]


def _stated_as(values: Sequence[SSAValue], like: Sequence[Tensor]) -> list[Tensor]:
    return [Tensor(value, each.stated) for value, each in zip(values, like, strict=True)]


@converts("If")
def if_(node: Node) -> list[Result]:
    count, flag = len(node.proto.output), _flag(node, node.tensor(0))
    graphs = [_graph(node, name, 0, count) for name in ("then_branch", "else_branch")]
    if (holds := constant_value(flag)) is None:
        blocks = Block(), Block()
        try:
            return [*_both_branches(node, flag, graphs, blocks)]
        except regions.RanksDiffer:
            for block in blocks:
                discard_block(block)
            if (holds := _assume_equal_sizes(node, flag)) is None:
                raise
    return [*node.import_graph(node, graphs[0 if holds else 1], ())]


def _both_branches(
    node: Node, flag: SSAValue, graphs: Sequence[GraphProto], blocks: Sequence[Block]
) -> list[Item]:
    """A branch that is invalid for these shapes fails only a run that takes it."""
    inner, count = [*map(node.inside, blocks)], len(node.proto.output)
    results, errors = dict[int, list[Item]](), dict[int, ModelError]()
    for side, graph in enumerate(graphs):
        try:
            results[side] = node.import_graph(inner[side], graph, ())[:count]
        except ModelError as error:
            if isinstance(error, UnsupportedError) or errors:
                raise
            errors[side] = error
    # Where the inputs' sizes decide, fixing them gives even a 0 that is meant.
    if not (behind := symbols_behind(flag)) or not behind <= node.scope.given:
        outputs = [*map(with_placeholders, zip(*results.values(), strict=True))]
        results = {side: [ways[n] for ways in outputs] for n, side in enumerate(results)}
    own = regions.symbols_defined_in(blocks[0]) | regions.symbols_defined_in(blocks[1])
    forms = [
        common_form(form_of(ways[0]), form_of(ways[-1]), lambda size: bool(symbols_of(size) & own))
        for ways in zip(*results.values(), strict=True)
    ]
    values = {side: as_values(inner[side], items, forms) for side, items in results.items()}
    for side, error in errors.items():
        inner[side].builder.insert(nn.RequireOp(-1, str(error)))
        local = regions.symbols_defined_in(blocks[1 - side])
        values[side] = [_zeros_like(inner[side], each, local) for each in values[1 - side]]
    joined = regions.branch(node, flag, blocks, [values[0], values[1]])
    return as_items(iter(joined), forms)


def _zeros_like(node: Node, value: SSAValue, unknown: set[str]) -> SSAValue:
    shape = [1 if symbols_of(size) & unknown else size for size in shape_of(value)]
    return node.emit(nn.BroadcastOp(node.scalar(0, dtype_of(value)), shape))


def _assume_equal_sizes(node: Node, flag: SSAValue) -> bool | None:
    """What the flag then is, if it compares sizes. PyTorch exports `squeeze` with such an If."""
    op = flag.owner
    while isinstance(op, nn.ReshapeOp | nn.CastOp):
        op = op.input.owner
    sides = [*map(sizes_in, op.operands)] if isinstance(op, nn.EqualOp) else []
    if sides and sides[0] is not None and sides[1] is not None:
        difference = sides[0].item() - sides[1].item()
        node.assume(difference)
        node.assume(-difference)
        return True
    if sides and sides[1] is not None and sides[1].dtype == BOOL and not sides[1]:  # a Not
        holds = _assume_equal_sizes(node, op.operands[0])  # pyright: ignore[reportAttributeAccessIssue]
        return None if holds is None else not holds
    if symbols := symbols_behind(flag):
        raise SizeNeeded("its branches differ in rank, so its condition must be known", symbols)
    return None


def _trip_count(node: Node) -> int | None:
    if not node.has_input(0):
        return None
    if prod(node.shape(0)) != 1 or node.dtype(0) != _INT64:
        raise ModelError(f"its trip count must be one int64, not of shape {node.shape(0)}")
    (count,) = node.traced(0, "trip count")
    if isinstance(count, int) and count >= MAX_SIZE:
        return None
    return node.decide(node.clamp(node.number(count), 0, MAX_SIZE))


@converts("Loop")
def loop(node: Node) -> list[Result]:
    initial = [node.item(index) for index in range(2, len(node.tensors))]
    graph = _graph(node, "body", 2 + len(initial), 1 + max(len(initial), len(node.proto.output)))
    state, rows = LoopState(graph, initial), list[Tensor]()

    def step(inner: Node, index: Size, carried: Sequence[SSAValue]) -> regions.Step:
        # Whenever the body runs, the condition has held.
        given = [inner.scalar(index, _INT64), inner.scalar(True, BOOL)]
        given = [
            inner.reshape(value, [1] * len(declared.type.tensor_type.shape.dim))
            for value, declared in zip(given, graph.input, strict=False)
        ]
        inputs = [*(Tensor(each, dtype_of(each)) for each in given), *state.before_step(carried)]
        results = node.import_graph(inner, graph, inputs)
        goes_on, *rows[:] = _tensors([results[0], *results[1 + len(initial) :]])
        carried, added = state.after_step(inner, results[1:])
        return regions.Step(carried, [*added, *_values(inner, rows)], _flag(inner, goes_on))

    starts, count = _flag(node, node.tensor(1)) if node.has_input(1) else None, _trip_count(node)
    if count == 0:
        if len(node.proto.output) <= len(initial):
            return [*initial]
        starts, count = node.scalar(False, BOOL), None  # no stack could have that fixed height
    while True:
        with suppress(Revised):
            values = iter(loop_with_any_rows(node, count, state.start(node), step, starts))
            return [*state.end(node, values), *_stated_as([*values], rows)]


@converts("Scan")
def scan(node: Node) -> list[Result]:
    if node.opset >= 9:
        return [*_scan(node, [*map(node.tensor, range(len(node.tensors)))])]
    if node.has_input(0):
        raise UnsupportedError("sequence_lens is not supported; export the model at a later opset")
    # At opset 8, each tensor has a batch before its other axes.
    batches, results = [*map(node.tensor, range(1, len(node.tensors)))], list[Tensor]()
    values = _values(node, batches)

    def step(inner: Node, index: Size, _: Sequence[SSAValue]) -> regions.Step:
        rows = [row_at(inner, each, index) for each in values]
        results[:] = _scan(inner, _stated_as(rows, batches))
        return regions.Step((), _values(inner, results))

    return [*_stated_as(regions.loop(node, _common_length(values), (), step), results)]


def _common_length(values: Sequence[SSAValue]) -> int:
    if not values or not all(map(shape_of, values)):
        raise ModelError("it needs inputs with an axis to scan")
    count, *others = (shape_of(value)[0] for value in values)
    if other := next((each for each in others if each != count), None):
        if is_fixed(count, other):
            raise ModelError(f"its scan inputs have the lengths {count} and {other}")
        raise SizesDiffer.between(count, other)
    return count


def _scan(node: Node, tensors: Sequence[Tensor]) -> list[Tensor]:
    scanned = node.integer("num_scan_inputs")
    if not 0 < scanned <= len(tensors):
        raise ModelError(f"num_scan_inputs must be from 1 to {len(tensors)}, not {scanned}")
    initial, inputs = tensors[:-scanned], tensors[-scanned:]
    graph = _graph(node, "body", len(tensors), max(len(initial), len(node.proto.output)))
    stacked = len(graph.output) - len(initial)

    def options(side: str, count: int) -> list[tuple[int, ...]]:
        is_old = node.opset < 9 and side == "input"
        keys = f"scan_{side}_axes", "directions" if is_old else f"scan_{side}_directions"
        listed = [node.integers(key, [0] * count) for key in keys]
        if any(len(each) != count for each in listed):
            raise ModelError(f"it must list an axis and a direction for each of {count} {side}s")
        return [*zip(*listed, strict=True)]

    sequences = [
        (node.transpose(value, _with_first(value, axis)), is_backward)
        for value, (axis, is_backward) in zip(
            _values(node, inputs), options("input", scanned), strict=True
        )
    ]
    count, results = _common_length([value for value, _ in sequences]), list[Tensor]()

    def step(inner: Node, index: Size, carried: Sequence[SSAValue]) -> regions.Step:
        rows = [
            row_at(inner, each, count - 1 - index if back else index) for each, back in sequences
        ]
        results[:] = _tensors(
            node.import_graph(inner, graph, _stated_as([*carried, *rows], tensors))
        )
        values = _values(inner, results)
        return regions.Step(values[: len(initial)], values[len(initial) :])

    values = loop_with_any_rows(node, count, _values(node, initial), step)
    for place, (axis, is_backward) in enumerate(options("output", stacked), len(initial)):
        stack = reverse(node, values[place]) if is_backward else values[place]
        values[place] = node.transpose(stack, np.argsort(_with_first(stack, axis)).tolist())
    return _stated_as(values, results)


def _with_first(value: SSAValue, axis: int) -> list[int]:
    """The permutation that moves an axis to the front."""
    shape = shape_of(value)
    return sorted(range(len(shape)), key=lambda each: each != check_axis(axis, shape))
