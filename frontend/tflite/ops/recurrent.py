"""LSTM, the plain RNN and SVDF. Their states are variables."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.base import check_rank, require_equal
from qnnc.dialects.tensors import FLOAT32, every_value, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit import regions
from qnnc.frontend.emit.ranges import row_at, take_range
from qnnc.frontend.tflite import tables
from qnnc.frontend.tflite.fixed_point import Multiplier, look_up, rescale
from qnnc.frontend.tflite.node import Node, converts
from qnnc.frontend.tflite.ops.conversions import real_values
from qnnc.frontend.tflite.quantized import (
    activated,
    ratio_of,
    saturated,
    steps_of,
    zero_point_of,
)
from qnnc.frontend.tflite.weighted import Product, joined

# Where an LSTM's inputs start. Each list of gates is input, forget, cell and output.
_WEIGHTS, _RECURRENT, _PEEPHOLES, _BIASES, _PROJECTION, _HIDDEN, _CELL, _NORMS = (
    1, 5, 9, 12, 16, 18, 19, 20,
)  # fmt: skip
_TANH = 4
_INT16 = np.dtype(np.int16)
_ZERO = np.zeros((), _INT16)

_Step = Callable[..., Sequence[Any]]
"""From a node, the input's share of the gates and the states, to the next states."""


def _gates(node: Node) -> range:
    """Without an input gate, the forget gate's complement serves."""
    return range(0 if node.has_input(_WEIGHTS) else 1, 4)


def _of_gates(node: Node, first: int, bias: SSAValue | None = None) -> Product:
    return joined(node, [first + gate for gate in _gates(node)], bias)


def _biases(node: Node) -> SSAValue:
    return node.emit(nn.ConcatenateOp([node.input(_BIASES + gate) for gate in _gates(node)], 0))


def _split(node: Node, gates: Any) -> dict[int, Any]:
    width = shape_of(gates.value)[1] // len(_gates(node))
    return {
        gate: node.wrap(take_range(node, gates.value, 1, range(n * width, (n + 1) * width)))
        for n, gate in enumerate(_gates(node))
    }


def _clipped(x: Any, limit: float) -> Any:
    return x.clip(-limit, limit) if limit > 0 else x


def _float_cell(node: Node, rows: SSAValue) -> tuple[Any, _Step]:
    is_asymmetric = node.option("asymmetric_quantize_inputs", False)
    has_norms = node.has_input(_NORMS + 1)
    products = _of_gates(node, _WEIGHTS, None if has_norms else _biases(node))
    recurrent = _of_gates(node, _RECURRENT)

    def step(inner: Node, given: Any, hidden: Any, cell: Any) -> tuple[Any, Any]:
        totals = _split(
            inner, given + replace(recurrent, node=inner).of_floats(hidden.value, is_asymmetric)
        )

        def gate(number: int, cell: Any) -> Any:
            total = totals[number]
            if number != 2 and inner.has_input(peephole := _PEEPHOLES + min(number, 2)):
                total = total + cell * real_values(inner, peephole)
            if has_norms:
                total = _standardized(inner, total) * inner.array(_NORMS + number)
                total = total + inner.array(_BIASES + number)
            if number == 2:
                return activated(inner, total)
            return inner.wrap(inner.emit(nn.SigmoidOp(total.value)))

        kept = gate(1, cell)
        added = gate(2, cell) * (gate(0, cell) if 0 in totals else 1 - kept)
        cell = _clipped(cell * kept + added, inner.option("cell_clip", 0))
        hidden = gate(3, cell) * activated(inner, cell)
        if inner.has_input(_PROJECTION):
            bias = inner.input(_PROJECTION + 1) if inner.has_input(_PROJECTION + 1) else None
            hidden = joined(inner, [_PROJECTION], bias).of_floats(hidden.value, is_asymmetric)
            hidden = _clipped(hidden, inner.option("proj_clip", 0))
        return hidden, cell

    return products.of_floats(rows, is_asymmetric), step


def _standardized(node: Node, x: Any) -> Any:
    centred = x - node.wrap(node.emit(nn.ReduceMeanOp(x.value, [1])))
    variance = node.emit(nn.ReduceMeanOp((centred * centred).value, [1]))
    return centred * node.wrap(node.emit(nn.RsqrtOp(node.add(variance, 1e-8))))


def _integer_cell(node: Node, rows: SSAValue) -> tuple[Any, _Step]:
    """A gate's sums are in steps of 2^-12, and its value in steps of 2^-15."""
    extras = (*range(_PEEPHOLES, _BIASES), _PROJECTION, *range(_NORMS, _NORMS + 4))
    if any(map(node.has_input, extras)) or not node.has_input(_WEIGHTS):
        raise UnsupportedError(
            "an integer LSTM with peepholes, a projection, layer norms or no input gate "
            "is not supported"
        )
    if node.option("fused_activation_function") != _TANH:
        raise UnsupportedError("an integer LSTM must have tanh as its activation")
    state, cell_scale = node.tensor(_HIDDEN), float(node.tensor(_CELL).scale)
    thirds = every_value(_INT16).astype(np.int64) * 3
    left = int(np.clip(round(np.log2(cell_scale)) + 12, -30, 14))
    in_thirds = thirds << left if left >= 0 else thirds + (1 << -left - 1) >> -left
    logistic, tanh, of_cell = tables.logistic(thirds), tables.tanh(thirds), tables.tanh(in_thirds)
    limit = (
        int(min(node.option("cell_clip", 0) / cell_scale, 2**15 - 1))
        if node.option("cell_clip", 0) > 0
        else None
    )

    def sums(product: Product, input: SSAValue, index: int) -> Any:
        return product.of_integers(input, node.tensor(index), 2**-12, _ZERO).astype(np.int32)

    def multiplied(lhs: Any, rhs: Any, ratio: float, to: Any = _ZERO) -> Any:
        return rescale(lhs.astype(np.int32) * rhs.astype(np.int32), Multiplier.of(ratio), to)

    recurrent = _of_gates(node, _RECURRENT)

    def step(inner: Node, given: Any, hidden: Any, cell: Any) -> tuple[Any, Any]:
        own = sums(replace(recurrent, node=inner), hidden.value, _HIDDEN)
        totals = _split(inner, saturated(given + own, _INT16))
        admits, keeps, shows = (look_up(logistic, totals[gate]) for gate in (0, 1, 3))
        kept = multiplied(keeps, cell, 2**-15).astype(np.int32)
        added = multiplied(admits, look_up(tanh, totals[2]), 2**-30 / cell_scale)
        cell = saturated(kept + added.astype(np.int32), _INT16)
        cell = cell if limit is None else cell.clip(-limit, limit)
        ratio = 2**-30 / float(state.scale)
        return multiplied(look_up(of_cell, cell), shows, ratio, zero_point_of(state)), cell

    return sums(_of_gates(node, _WEIGHTS, _biases(node)), rows, 0), step


@converts("UNIDIRECTIONAL_SEQUENCE_LSTM", "LSTM")
def lstm(node: Node) -> SSAValue:
    if node.option("kernel_type", 0) or node.option("diagonal_recurrent_tensors", False):
        raise UnsupportedError("its basic and diagonal forms are not supported")
    cell = _float_cell if node.dtype(0) == FLOAT32 else _integer_cell
    return _over_time(node, cell, (_HIDDEN, _CELL))


def _plain_cell(node: Node, rows: SSAValue) -> tuple[Any, _Step]:
    is_asymmetric = node.option("asymmetric_quantize_inputs", False)
    recurrent = joined(node, [2], None)

    def step(inner: Node, given: Any, hidden: Any) -> list[Any]:
        own = replace(recurrent, node=inner).of_floats(hidden.value, is_asymmetric)
        return [activated(inner, given + own)]

    return joined(node, [1], node.input(3)).of_floats(rows, is_asymmetric), step


@converts("UNIDIRECTIONAL_SEQUENCE_RNN", "RNN")
def rnn(node: Node) -> SSAValue:
    return _over_time(node, _plain_cell, (4,))


def _over_time(
    node: Node, cell: Callable[[Node, SSAValue], tuple[Any, _Step]], variables: Sequence[int]
) -> SSAValue:
    """The first of the states after each step. An op that is not for sequences takes one."""
    is_sequence, is_time_major = "SEQUENCE" in node.op_type, node.option("time_major", True)
    input = node.input(0) if is_sequence else node.reshape(node.input(0), (1, *node.shape(0)))
    check_rank("its input", input, 3, "steps, batch and features")
    input = input if is_time_major else node.transpose(input, (1, 0, 2))
    count, batch, features = shape_of(input)
    states = [node.input(index) for index in variables]
    for state in states:
        rows, _ = check_rank("a state", state, 2, "batch x units")
        require_equal(batch, rows, f"its input has a batch of {batch}, and its state of {rows}")
    products, next_states = cell(node, node.reshape(input, (count * batch, features)))
    products = products.reshape(count, batch, -1).value

    def step(inner: Node, index: int, old: Sequence[SSAValue]) -> regions.Step:
        given = map(inner.wrap, (row_at(inner, products, index), *old))
        new = [each.value for each in next_states(inner, *given)]
        return regions.Step(new, new[:1])

    if count == 1:
        last, (row,), _ = step(node, 0, states)
        outputs = node.reshape(row, (1, *shape_of(row))) if is_sequence else row
    else:
        *last, outputs = regions.loop(node, count, states, step)
    for index, state in zip(variables, last, strict=True):
        _keep(node, index, state)
    return outputs if is_time_major else node.transpose(outputs, (1, 0, 2))


def _keep(node: Node, index: int, state: SSAValue) -> None:
    if not node.tensor(index).is_variable:
        raise ModelError(f"its state, input {index}, must be a variable")
    node.variables.write(node, node.tensor(index), state)


@converts("SVDF")
def svdf(node: Node) -> Any:
    """Each filter remembers its latest responses to the input, and weighs them over time."""
    batch, _ = check_rank("its input", node.input(0), 2, "batch x features")
    filters, memory = check_rank("its time weights", node.input(2), 2, "filters x memory")
    rows, _ = check_rank("its state", node.input(4), 2, "batch x responses")
    require_equal(batch, rows, f"its input has a batch of {batch}, and its state of {rows}")
    if (rank := node.option("rank")) < 1:
        raise ModelError(f"its rank must be positive, not {rank}")
    features, state = joined(node, [1], None), node.tensor(4)
    if node.is_quantized:
        zero = np.zeros((), zero_point_of(state).dtype)
        latest = features.of_integers(node.input(0), node.tensor(0), state.scale, zero)
        latest = latest + state.zero_point
    else:
        latest = features.of_floats(node.input(0), node.option("asymmetric_quantize_inputs", False))

    history = [latest.reshape(batch, filters, 1).value]
    if memory > 1:
        old = node.reshape(node.input(4), (batch, filters, memory))
        history.insert(0, take_range(node, old, 2, range(1, memory)))
    responses = node.wrap(node.emit(nn.ConcatenateOp(history, 2)))
    _keep(node, 4, responses.reshape(*node.shape(4)).value)

    if node.is_quantized:
        weighted = steps_of(responses, state) * node.stored(2).astype(np.int32)
    else:
        weighted = responses * real_values(node, 2)
    total = weighted.reshape(batch, -1, rank * memory).sum(2).reshape(batch, -1)
    total = total + node.array(3) if node.has_input(3) else total
    if not node.is_quantized:
        return activated(node, total)
    ratio = ratio_of(node.output, state, node.tensor(2))
    return rescale(total, Multiplier.of(ratio), zero_point_of(node.output))
