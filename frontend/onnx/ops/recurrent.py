"""RNN, GRU and LSTM, and ONNX Runtime's LSTM in integers.

Each direction multiplies all its inputs at once, and then loops over the products with the state.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from onnx import AttributeProto
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import Size, is_fixed
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import SizesDiffer, check_rank
from qnnc.dialects.tensors import FLOAT32, Shape, shape_of
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit import regions
from qnnc.frontend.emit.indices import checked_indices
from qnnc.frontend.emit.ranges import reverse, row_at, take_range
from qnnc.frontend.onnx.node import Node, Result, converts
from qnnc.frontend.onnx.ops.products import scaled_matmul
from qnnc.frontend.onnx.ops.quantization import dynamic_quantize

_Activation = Callable[[Node, SSAValue], SSAValue]
_W, _R, _BIAS, _LENGTHS, _HIDDEN, _CELL, _PEEPHOLES, _W_SCALE, _R_SCALE = (*range(1, 9), 10)
_IN_INTEGERS = "com.microsoft.DynamicQuantizeLSTM"
_PARAMETERS = {
    **dict.fromkeys(("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"), ()),
    **dict.fromkeys(("LeakyRelu", "ThresholdedRelu", "Elu"), ("alpha",)),
    **dict.fromkeys(("Affine", "ScaledTanh", "HardSigmoid"), ("alpha", "beta")),
}


def _activate(kind: str, parameters: dict[str, float], node: Node, value: SSAValue) -> SSAValue:
    alpha, beta = parameters.get("alpha", 1.0), parameters.get("beta", float(kind != "Affine"))
    if kind == "Affine":
        return node.add(node.mul(value, alpha), beta)
    if kind == "ScaledTanh":
        return node.mul(node.call("Tanh", node.mul(value, beta)), alpha)
    return node.call(kind, value, **parameters)


def _activations(node: Node, defaults: Sequence[str]) -> Iterator[_Activation]:
    """Each takes the next alpha and beta, if it has any."""
    stated = node.attribute("activations", AttributeProto.STRINGS, ())
    if stated and len(stated) < len(defaults):
        raise ModelError(f"it needs {len(defaults)} activations, not {len(stated)}")
    left = {
        key: [*node.attribute(f"activation_{key}", AttributeProto.FLOATS, ())]
        for key in ("alpha", "beta")
    }
    for name in [each.decode(errors="replace") for each in stated] or defaults:
        if not (kind := next((each for each in _PARAMETERS if each.lower() == name.lower()), "")):
            raise UnsupportedError(f"the activation {name!r} is not supported")
        yield partial(
            _activate, kind, {key: left[key].pop(0) for key in _PARAMETERS[kind] if left[key]}
        )


@dataclass(frozen=True)
class _Direction:
    """One direction's share of a node's inputs. Each method emits where its `node` does."""

    number: int
    units: int
    activations: Sequence[_Activation]
    clip: float

    def own(self, node: Node, index: int) -> SSAValue:
        return row_at(node, node.input(index), self.number)

    def gates(
        self, node: Node, value: SSAValue, first: int, count: int = 1, axis: int = -1
    ) -> SSAValue:
        return take_range(
            node, value, axis, range(first * self.units, (first + count) * self.units)
        )

    def times(self, node: Node, value: SSAValue, index: int, *gates: int) -> SSAValue:
        """The product with W or R, or with so many of its gates from a first."""
        weights = self.own(node, index)
        if node.op_type != _IN_INTEGERS:
            weights = self.gates(node, weights, *gates, axis=0) if gates else weights
            return node.emit(nn.DenseOp(value, weights))
        scale = _W_SCALE if index == _W else _R_SCALE
        parameters = qnn.Quantization(self.own(node, scale), self.own(node, scale + 1))
        return scaled_matmul(node, *dynamic_quantize(node, value), weights, parameters)

    def activate(self, node: Node, which: int, value: SSAValue) -> SSAValue:
        clipped = node.clamp(value, -self.clip, self.clip) if self.clip < np.inf else value
        return self.activations[which](node, clipped)


def _plain_step(node: Node, way: _Direction, row: SSAValue, hidden: SSAValue) -> list[SSAValue]:
    return [way.activate(node, 0, node.add(row, way.times(node, hidden, _R)))]


def _gru_step(node: Node, way: _Direction, row: SSAValue, hidden: SSAValue) -> list[SSAValue]:
    is_late = node.integer("linear_before_reset", 0)
    products = way.times(node, hidden, _R, 0, 3 if is_late else 2)
    update, reset = (
        way.activate(node, 0, node.add(way.gates(node, row, gate), way.gates(node, products, gate)))
        for gate in range(2)
    )
    if not is_late:
        recalled = way.times(node, node.mul(reset, hidden), _R, 2, 1)
    else:
        recalled = way.gates(node, products, 2)
        if node.has_input(_BIAS):
            recalled = node.add(recalled, way.gates(node, way.own(node, _BIAS), 5))
        recalled = node.mul(reset, recalled)
    fresh = way.activate(node, 1, node.add(way.gates(node, row, 2), recalled))
    return [node.add(node.mul(node.subtract(1, update), fresh), node.mul(update, hidden))]


def _lstm_step(
    node: Node, way: _Direction, row: SSAValue, hidden: SSAValue, cell: SSAValue
) -> list[SSAValue]:
    sums = node.add(row, way.times(node, hidden, _R))

    def gate(number: int, cell: SSAValue) -> SSAValue:
        total = way.gates(node, sums, number)
        if node.has_input(_PEEPHOLES):
            peephole = way.gates(node, way.own(node, _PEEPHOLES), number)
            total = node.add(total, node.mul(peephole, cell))
        return way.activate(node, 0, total)

    admitted = gate(0, cell)
    kept = node.subtract(1, admitted) if node.integer("input_forget", 0) else gate(2, cell)
    fresh = way.activate(node, 1, way.gates(node, sums, 3))
    cell = node.add(node.mul(kept, cell), node.mul(admitted, fresh))
    return [node.mul(gate(1, cell), way.activations[2](node, cell)), cell]


@dataclass(frozen=True)
class _Cell:
    step: Callable[..., list[SSAValue]]
    gates: int
    activations: tuple[str, ...]
    states: tuple[int, ...] = (_HIDDEN,)


_LSTM = _Cell(_lstm_step, 4, ("Sigmoid", "Tanh", "Tanh"), (_HIDDEN, _CELL))
_CELLS = {
    "RNN": _Cell(_plain_step, 1, ("Tanh",)),
    "GRU": _Cell(_gru_step, 3, ("Sigmoid", "Tanh")),
    "LSTM": _LSTM,
    _IN_INTEGERS: _LSTM,
}


def _check_shape(node: Node, index: int, role: str, expected: Shape) -> None:
    if not node.has_input(index) or (shape := node.shape(index)) == expected:
        return
    for pair in zip(shape, expected, strict=False):
        if pair[0] != pair[1] and not is_fixed(*pair) and len(shape) == len(expected):
            raise SizesDiffer.between(*pair)
    raise ModelError(f"its {role} must have shape {expected}, not {shape}")


def _check_shapes(node: Node, cell: _Cell, ways: int, is_batch_first: bool) -> int:
    """Returns the number of units."""
    *leading, depth = check_rank("its input", node.floats(0), 3, "steps, batch, features")
    batch, in_integers = leading[not is_batch_first], node.op_type == _IN_INTEGERS
    stored = check_rank("its R", node.input(_R), 3, "directions, gates, units")
    units = int(node.integer("hidden_size", stored[1 if in_integers else 2]))
    width = cell.gates * units
    for index, role, size in ((_W, "W", depth), (_R, "R", units)):
        _check_shape(node, index, role, (ways, size, width) if in_integers else (ways, width, size))
    _check_shape(node, _BIAS, "B", (ways, 2 * width))
    _check_shape(node, _LENGTHS, "sequence_lens", (batch,))
    _check_shape(node, _PEEPHOLES, "P", (ways, 3 * units))
    state = (batch, ways, units) if is_batch_first else (ways, batch, units)
    for index in cell.states:
        _check_shape(node, index, "initial state", state)
    return units


def _input_products(node: Node, cell: _Cell, way: _Direction, steps: SSAValue) -> SSAValue:
    products = way.times(node, steps, _W)
    if not node.has_input(_BIAS):
        return products
    both = way.own(node, _BIAS)
    of_inputs, of_state = (way.gates(node, both, n * cell.gates, cell.gates) for n in range(2))
    if node.op_type == "GRU" and node.integer("linear_before_reset", 0):  # the step adds the last
        of_state = node.select(np.arange(3 * way.units) < 2 * way.units, of_state, 0)
    return node.add(products, node.add(of_inputs, of_state))


def _run(
    node: Node, way: _Direction, is_backward: bool, steps: SSAValue, states: Sequence[SSAValue]
) -> list[SSAValue]:
    """The last states, and then all the hidden ones if they are wanted."""
    cell, count, lengths = _CELLS[node.op_type], shape_of(steps)[0], None
    products = _input_products(node, cell, way, steps)
    if node.has_input(_LENGTHS):
        lengths = node.reshape(checked_indices(node, node.input(_LENGTHS), 0, count), (-1, 1))

    def step(inner: Node, index: Size, old: Sequence[SSAValue]) -> regions.Step:
        position = count - 1 - index if is_backward else index
        output, *_ = new = cell.step(inner, way, row_at(inner, products, position), *old)
        if lengths is not None:
            is_real = inner.less(position, lengths)
            output = inner.select(is_real, output, 0)
            new = [inner.select(is_real, *pair) for pair in zip(new, old, strict=True)]
        return regions.Step(new, [output] * node.has_output(0))

    results = regions.loop(node, count, states, step)
    last, stacks = results[: len(states)], results[len(states) :]
    if lengths is not None:
        last = [node.select(node.less(0, lengths), each, 0) for each in last]
    return [*last, *(reverse(node, each) if is_backward else each for each in stacks)]


@converts(*_CELLS)
def recurrent(node: Node) -> list[Result]:
    cell, is_batch_first = _CELLS[node.op_type], bool(node.integer("layout", 0))
    chosen = node.choice("direction", "forward", "reverse", "bidirectional")
    backward = {"forward": [False], "reverse": [True]}.get(chosen, [False, True])
    units, clip = (
        _check_shapes(node, cell, len(backward), is_batch_first),
        node.real("clip", np.inf),
    )
    activations = _activations(node, cell.activations * len(backward))

    def swapped(value: SSAValue) -> SSAValue:
        return node.transpose(value, (1, 0, 2)) if is_batch_first else value

    steps = swapped(node.floats(0))
    zeros = nn.BroadcastOp(node.scalar(0, FLOAT32), (len(backward), shape_of(steps)[1], units))
    zeros = node.emit(zeros)
    initial = [swapped(node.floats(n)) if node.has_input(n) else zeros for n in cell.states]
    ways = []
    for number, is_backward in enumerate(backward):
        way = _Direction(number, units, [next(activations) for _ in cell.activations], clip)
        ways.append(_run(node, way, is_backward, steps, [row_at(node, n, number) for n in initial]))

    def joined(parts: Sequence[SSAValue]) -> SSAValue:
        *outer, batch, _ = shape_of(parts[0])
        pieces = [node.reshape(each, (*outer, 1, batch, units)) for each in parts]
        return node.emit(nn.ConcatenateOp(pieces, len(outer)))

    results = [*map(joined, zip(*ways, strict=True))]
    last, stack = results[: len(initial)], results[-1]
    if is_batch_first and node.has_output(0):
        stack = node.transpose(stack, (2, 0, 1, 3))
    return [stack, *map(swapped, last)]
