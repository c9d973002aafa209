"""Branches, loops, recurrent layers and chosen tokens, on batch x tokens x features."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from onnx import helper

from fuzz.graphs.choices import F32, I8, I32, U8, Choices
from fuzz.graphs.onnx_graph import Stored
from fuzz.graphs.onnx_tokens import TokenGraph

_DEEPEST = 2
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4, "DynamicQuantizeLSTM": 4}


class _Tame(Choices):
    """The checks of steered graphs allow for roundings, but not for values that overflow."""

    def float_inputs(self, shape):
        return self.floats(shape)

    def scale(self, near, count=None):
        return np.asarray(near * self.random().uniform(0.7, 1.5, count), F32)


class SteeredGraph(TokenGraph):
    """Inputs and sizes alone steer it. The first inputs leave no tensor empty, and the others may.

    A body is drawn in the main graph, on the values of its first step, and is then moved out of it.
    """

    def __init__(self, choose):
        super().__init__(_Tame(choose._draw))
        self.is_float = self.form == "dynamic" and choose.one_in(2)
        self.depth, self.controls, self.dynamic_sources, self.moved = 0, {}, {}, 0

    def start(self):
        choose = self.choose
        batch, tokens = choose.pick(1, 1, 2, 3), choose.pick(1, 2, 3, 5, 9, 17)
        self.symbols = choose.pick(batch, batch, "batch"), choose.pick(tokens, "tokens")
        return self.steer(self.fresh((batch, tokens, choose.channels())))

    def case(self):
        case, random = super().case(), self.choose.random()
        return replace(case, other_sizes=tuple(self.other_inputs(random, n) for n in range(3)))

    def other_inputs(self, random, turn):
        """In the first turn each control has its least value."""
        sizes, inputs = {"batch": random.integers(1, 4), "tokens": random.integers(1, 12)}, {}
        for declared in self.g.inputs:
            first, axes = self.inputs[declared.name], declared.type.tensor_type.shape.dim
            shape = [sizes.get(axis.dim_param, axis.dim_value) for axis in axes]
            options = self.controls.get(declared.name, first.ravel())
            is_least = declared.name in self.controls and not turn
            inputs[declared.name] = np.asarray(
                random.choice(options[:1] if is_least else options, shape), first.dtype
            )
        return inputs

    def control(self, *options):
        """A scalar input. Its first value is not its least, unless it is a flag."""
        is_flag = isinstance(options[0], bool)
        name = self.given(np.asarray(self.choose.pick(*options[not is_flag :])))
        self.controls[name] = options
        return name

    def layers(self):
        return {self.steer: 10, self.linear: 7, self.normalize: 2, self.attend: 2, **self.across()}

    def across(self):
        """Layers that mix the tokens."""
        return {self.convolve: 3, self.append_sum: 2}

    def steer(self, x):
        kinds = {self.choose_tokens: 4, self.recurrent: 3}
        if self.depth < _DEEPEST:
            kinds |= {self.branch: 4, self.loop: 4, self.scan: 2}
        return self.choose.weighted(kinds)(x)

    def partner(self, x):
        return self.g.Neg(x)

    def select(self, x):
        return self.clamp(x)

    def masked(self, scores, batch, tokens):
        return scores

    def linear(self, x, units=None):
        if not self.is_float:
            return super().linear(x, units)
        depth = self.shape(x)[-1]
        weights = self.choose.floats((depth, units or self.choose.channels()), depth**-0.5)
        return self.g.MatMul(x, weights)

    def tokens(self, x):
        return self.g.Gather(self.g.Shape(x), 1)

    def convolve(self, x):
        """Padded by more than its window needs, so that it takes no tokens too."""
        g, choose, channels = self.g, self.choose, self.shape(x)[-1]
        shape = choose.channels(), channels, choose.pick(1, 2, 3)
        weights = choose.floats(shape, channels**-0.5)
        padded = g.Pad(g.Transpose(x, perm=[0, 2, 1]), [shape[2] - 1, 1], None, [2])
        if self.form != "dynamic":
            weights = self.real_weights(self.weights(shape, 0, channels * shape[2]))
            padded = self.dequantize(self.quantize(padded))
        y = g.Conv(padded, weights, strides=[choose.pick(1, 2)])
        return g.Transpose(y, perm=[0, 2, 1])

    def append_sum(self, x):
        return self.g.Concat(x, self.g.ReduceSum(x, [1]), axis=1)

    def choose_tokens(self, x):
        g, choose, count = self.g, self.choose, self.control(0, 1, 2, 3)
        vector, positions = g.Unsqueeze(count, [0]), g.Range(0, self.tokens(x), 1)
        mask = g.Less(g.Mod(positions, 3), count)
        match choose.pick(
            "compress", "nonzero", "range", "head", "tail", *["tile"] * (not self.depth)
        ):
            case "compress":
                return g.Compress(x, mask, axis=1)
            case "nonzero":
                return g.Gather(x, g.Squeeze(g.NonZero(mask), [0]), axis=1)
            case "range":
                end = g.Min(self.tokens(x), g.Mul(count, 3))
                return g.Gather(x, g.Range(0, end, choose.pick(1, 2)), axis=1)
            case "head":
                return g.Slice(x, [0], vector, [1])
            case "tail":
                return g.Slice(x, g.Sub(vector, [1]), [-(2**62)], [1], [-1])
        return g.Tile(x, g.Concat([1], vector, [1], axis=0))

    def body(self, x, features=None, keeps_tokens=False):
        choose = self.choose
        layers = {self.linear: 5, self.function: 3, self.affine: 2, self.binary: 1, self.clamp: 1}
        layers |= {self.normalize: 1} | ({} if keeps_tokens else {self.steer: 4, **self.across()})
        for _ in range(choose.pick(1, 1, 2, 0)):
            x = choose.weighted(layers)(x)
            x = self.quantized(x) if choose.one_in(2) else x
        return x if features in (None, self.shape(x)[-1]) else self.linear(x, features)

    @contextmanager
    def subgraph(self, *inputs):
        """Takes the nodes that are added within it. `inputs` stand for its own, which are new."""
        g, graph = self.g, helper.make_graph([], "body", [], [])
        stand_ins = [g.Identity(each) for each in inputs]
        for name in stand_ins:
            code = helper.np_dtype_to_tensor_dtype(self.values(name).dtype)
            axes = [None] * len(self.shape(name))
            graph.input.append(helper.make_tensor_value_info(name, code, axes))

        def end(*outputs):
            graph.output.extend(helper.make_empty_tensor_value_info(g.Identity(n)) for n in outputs)

        start, visible = len(g.nodes), dict(self.dynamic_sources)
        self.depth += 1
        yield graph, end, *stand_ins
        self.depth -= 1
        graph.node.extend(g.nodes[start:])
        del g.nodes[start - len(inputs) :]
        self.dynamic_sources, self.moved = visible, self.moved + 1
        g.prefix = f"after{self.moved}_"

    def branch(self, x):
        g, choose = self.g, self.choose
        flag = self.control(False, True)
        if choose.one_in(4):
            flag = g.Greater(self.tokens(x), choose.pick(0, 2, 5))
        with self.subgraph() as (then, end):
            first = self.body(x)
            features, stored = self.shape(first)[-1], self.as_passed(first)
            end(stored.name if stored else first)
        with self.subgraph() as (otherwise, end):
            end(self.passed_like(self.body(x, features), stored))
        return self.received(g.If(flag, then_branch=then, else_branch=otherwise), stored)

    def as_passed(self, x):
        """Quantized, if it is to leave or enter a region so."""
        return self.quantize(x) if self.form != "dynamic" and self.choose.one_in(2) else None

    def passed_like(self, x, stored):
        return self.g.QuantizeLinear(x, stored.scale, stored.zero_point) if stored else x

    def received(self, name, stored):
        return self.dequantize(replace(stored, name=name)) if stored else name

    def loop(self, x):
        g, choose, stored = self.g, self.choose, self.as_passed(x)
        first, features = stored.name if stored else x, self.shape(x)[-1]
        count = choose.pick(self.control(0, 1, 2, 3), 2, g.Min(self.tokens(x), 3), None)
        limit = self.control(0, 1, 2, 3) if count is None or choose.one_in(4) else None
        with self.subgraph(0, True, first, first) as (body, end, index, goes_on, now, before):
            y = self.body(self.received(now, stored), features)
            y = g.Tanh(y) if choose.one_in(2) else g.Add(y, g.Cast(index, to=1))
            goes_on = g.Less(g.Add(index, 1), limit) if limit else goes_on
            row = g.ReduceSum(choose.pick(y, self.received(before, stored)), [1], keepdims=0)
            end(goes_on, self.passed_like(y, stored), now, row)
        starts = g.Less(0, limit) if limit else None
        last, previous, rows = g.Loop(count, starts, first, first, body=body, outputs=3)
        if choose.one_in(2):
            self.extra_output(previous)
        last, rows = self.received(last, stored), g.Transpose(rows, perm=[1, 0, 2])
        return choose.pick(last, last, rows, g.Concat(last, rows, axis=1))

    def extra_output(self, name):
        if not self.depth:
            self.outputs.append(name)

    def scan(self, x):
        g, choose, initial = self.g, self.choose, self.g.ReduceSum(x, [1])
        with self.subgraph(initial, g.Gather(x, 0, axis=1)) as (body, end, state, token):
            mixed = g.Add(g.Mul(state, F32.type(0.5)), g.Unsqueeze(token, [1]))
            y = g.Tanh(self.body(mixed, self.shape(x)[-1], keeps_tokens=True))
            end(y, g.Squeeze(choose.pick(y, state), [1]))
        options = {f"scan_{side}_directions": [choose.below(2)] for side in ("input", "output")}
        options |= {"scan_input_axes": [1], "scan_output_axes": [1], "num_scan_inputs": 1}
        last, rows = g.Scan(initial, x, body=body, outputs=2, **options)
        return choose.pick(rows, rows, last)

    def recurrent(self, x):
        g, choose, depth = self.g, self.choose, self.shape(x)[-1]
        kind = choose.pick(*list(_GATES)[: 3 if self.is_float else None])
        units, direction = choose.length(), choose.pick("forward", "reverse", "bidirectional")
        ways, width = 1 + (direction == "bidirectional"), _GATES[kind] * units
        options = {"hidden_size": units, "direction": direction, "outputs": 2 + ("LSTM" in kind)}
        options |= {"clip": 0.7} if choose.one_in(6) else {}
        options |= {"linear_before_reset": choose.below(2)} if kind == "GRU" else {}
        batch = g.Shape(x, end=1)

        def state():
            shape = g.Concat([ways], batch, [units], axis=0)
            return g.Expand(choose.floats((ways, 1, units)), shape)

        def lengths():
            wanted = g.Add(g.Range(0, g.Squeeze(batch), 1), self.control(0, 1, 4))
            return g.Cast(g.Min(wanted, self.tokens(x)), to=helper.np_dtype_to_tensor_dtype(I32))

        optional = [lambda: choose.floats((ways, 2 * width)), lengths, state]
        optional += [state, lambda: choose.floats((ways, 3 * units))] * ("LSTM" in kind)
        operands = [draw() if choose.one_in(2) else None for draw in optional]
        steps = g.Transpose(x, perm=[1, 0, 2])
        if kind == "DynamicQuantizeLSTM":
            w, r = (self.stacked_weights(ways, size, width) for size in (depth, units))
            operands += w.scale, w.zero_point, r.scale, r.zero_point
            results = self.contrib(kind, steps, w.name, r.name, *operands, **options)
        else:
            weights = (choose.floats((ways, width, size), size**-0.5) for size in (depth, units))
            results = getattr(g, kind)(steps, *weights, *operands, **options)
        if choose.one_in(4):
            return g.Transpose(choose.pick(*results[1:]), perm=[1, 0, 2])
        if choose.one_in(3):
            self.extra_output(results[-1])
        return g.Reshape(g.Transpose(results[0], perm=[2, 0, 1, 3]), [0, 0, ways * units])

    def stacked_weights(self, ways, depth, width):
        dtype, shape = self.choose.pick(I8, I8, U8), self.choose.pick((ways,), (ways, width))
        scale = self.choose.scale(4 / 256 / depth**0.5, shape)
        stored = self.choose.integers((ways, depth, width), dtype)
        return Stored(stored, scale, np.full(shape, 128 * (dtype == U8), dtype))
