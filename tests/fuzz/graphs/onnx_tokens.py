"""Pieces of transformers, on tensors of batch x tokens x features."""

from typing import ClassVar

import numpy as np
from packed_models import packed_weights

from fuzz.graphs.choices import F32
from fuzz.graphs.onnx_graph import OnnxGraph


class TokenGraph(OnnxGraph):
    CHANNEL_AXIS = -1
    FORMS: ClassVar = {"qdq": 5, "dynamic": 4, "qoperator": 1}

    def start(self):
        choose = self.choose
        self.symbols = choose.pick((), (), (), ("batch",), ("batch", "tokens"))
        self.dynamic_sources = {}
        shape = choose.pick(1, 1, 2, 3), choose.pick(choose.length(), choose.channels())
        features = choose.channels()
        if not choose.one_in(6):
            return self.fresh((*shape, features))
        words = self.given(choose.random().integers(0, 11, shape), self.symbols)
        if choose.one_in(3):
            table, scale, _ = packed_weights(choose.random(), 11, choose.pick(1, 3), 16, 4, True)
            operands = table.reshape(11, -1), words, scale
            return self.contrib("GatherBlockQuantized", *operands, bits=4, block_size=16)
        table = self.weights((11, features), choose.pick(0, 1), 1)
        return self.g.Gather(self.g.dq(*table, table.axis), words)

    def layers(self):
        layers = {self.linear: 7, self.normalize: 5, self.attend: 2, self.feed_forward: 1}
        layers |= {self.gate: 1, self.softmax: 1, self.sliced_heads: 1, self.packed: 3}
        return layers | {self.multi_head: 2, self.group_query: 2}

    def quantized(self, x):
        """As the graph's form has it between two ops."""
        return x if self.form == "dynamic" else self.rounded(x)

    def linear(self, x, units=None):
        g, choose, depth = self.g, self.choose, self.shape(x)[-1]
        units = units or choose.channels()
        weights = self.weights((depth, units), 1, depth)
        if self.form == "qoperator":
            like = g.MatMul(x, g.dq(*weights))
            return self.operator("QLinearMatMul", self.stored(x), like, *weights)
        if self.form == "qdq":
            y = g.MatMul(x := self.rounded(x), self.real_weights(weights))
            if choose.one_in(4):
                return y
            return g.Add(self.round(y) if choose.one_in(3) else y, self.bias(x, weights, units))
        if choose.one_in(6):
            return self.contrib("DynamicQuantizeMatMul", x, *weights, choose.floats(units))
        if x not in self.dynamic_sources:
            self.dynamic_sources[x] = g.DynamicQuantizeLinear(x, outputs=3)
        stored, scale, zero_point = self.dynamic_sources[x]
        sums = g.MatMulInteger(stored, weights.name, zero_point, weights.zero_point)
        y = self.rescaled(sums, scale, weights)
        return y if choose.one_in(4) else g.Add(choose.floats(units), y)

    def packed(self, x):
        choose, depth = self.choose, self.shape(x)[-1]
        units, bits, block = choose.channels(), choose.pick(4, 2, 8), choose.pick(32, 16, 128)
        form = units, -(-depth // block), block, bits, choose.one_in(2)
        sizes = {"K": depth, "N": units, "bits": bits, "block_size": block}
        weights, level = packed_weights(choose.random(), *form), choose.pick(4, 4, 0)
        return self.contrib("MatMulNBits", x, *weights, accuracy_level=level, **sizes)

    def normalize(self, x):
        g, choose, features = self.g, self.choose, self.shape(x)[-1]
        factor, shift = choose.floats(features), choose.floats(features)
        epsilon = choose.pick(1e-5, 1e-12)
        if choose.one_in(2):
            x = g.Add(x, self.partner(x))
        match choose.pick("op", "op", "spelt out", "rms"):
            case "op":
                return g.LayerNormalization(x, factor, shift, epsilon=epsilon)
            case "spelt out":
                x = g.Sub(x, g.ReduceMean(x, [-1]))
        variance = g.ReduceMean(g.Pow(x, F32.type(2)), [-1])
        return g.Add(g.Mul(g.Div(x, g.Sqrt(g.Add(variance, F32.type(epsilon)))), factor), shift)

    def softmax(self, x):
        y = self.g.Softmax(x, axis=-1)
        if self.form == "qoperator":
            return self.operator("QLinearSoftmax", self.stored(x), y, axis=-1, opset=13)
        return y

    def feed_forward(self, x):
        hidden = self.linear(x)
        hidden = self.choose.pick(self.gelu, self.gelu, self.g.Relu)(self.quantized(hidden))
        return self.g.Add(self.linear(hidden, self.shape(x)[-1]), x)

    def gate(self, x):
        """Two products that share their input."""
        x, units = self.quantized(x), self.choose.channels()
        first, second = (self.quantized(self.linear(x, units)) for _ in range(2))
        return self.g.Mul(self.choose.pick(first, self.g.Sigmoid(first)), second)

    def attend(self, x):
        g, choose, x = self.g, self.choose, self.quantized(x)
        heads, size = choose.pick(1, 2, 3), choose.pick(1, 4, 5, 8, 16, 32)
        if choose.one_in(3):
            joint = self.quantized(self.linear(x, 3 * heads * size))
            projections = g.Split(joint, axis=-1, num_outputs=3, outputs=3)
        else:
            projections = [self.quantized(self.linear(x, heads * size)) for _ in range(3)]
        queries, keys, values = (
            g.Transpose(g.Reshape(each, [0, 0, heads, size]), perm=order)
            for each, order in zip(
                projections, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True
            )
        )
        root = F32.type(size**0.5)
        if choose.one_in(2):
            scores = g.MatMul(g.Div(queries, root), keys)
        else:
            scores = g.Div(g.MatMul(queries, keys), root)
        if self.form != "dynamic" and choose.one_in(2):
            scores = self.dequantize(self.quantize(scores))
        shares = g.Softmax(self.masked(scores, *self.shape(x)[:2]), axis=-1)
        if self.form != "dynamic":
            shares = self.dequantize(self.quantize(shares))
        return g.Reshape(g.Transpose(g.MatMul(shares, values), perm=[0, 2, 1, 3]), [0, 0, -1])

    def pasts(self, x, heads, length, size):
        shape = self.shape(x)[0], heads, length, size
        return [self.given(self.choose.floats(shape), self.symbols[:1]) for _ in range(2)]

    def multi_head(self, x):
        choose, x = self.choose, self.quantized(x)
        heads, size, past = choose.pick(1, 2, 3), choose.pick(1, 5, 8, 16), choose.pick(0, 3, 40)
        operands = [self.linear(x, heads * size) for _ in range(3)]
        batch, tokens, _ = self.shape(x)
        lengths = np.int32(choose.random().integers(1, past + tokens + 1, batch))
        mask = self.given(lengths, self.symbols[:1]) if choose.one_in(2) else None
        operands += None, mask, None, *(self.pasts(x, heads, past, size) if past else ())
        options = {"unidirectional": choose.below(2), "mask_filter_value": choose.pick(-1e4, -3.0)}
        return self.contrib("MultiHeadAttention", *operands, num_heads=heads, **options)

    def group_query(self, x):
        """Each sequence has a length of its own."""
        g, choose, past = self.g, self.choose, self.choose.pick(1, 7, 40)
        shared, share, size = choose.pick(1, 2), choose.pick(1, 2, 3), choose.pick(8, 16, 24)
        packed = self.linear(self.quantized(x), shared * (share + 2) * size)
        earlier = np.int32(choose.random().integers(0, past + 1, self.shape(x)[0]))
        tokens = g.Gather(g.Shape(x), 1)
        last = g.Add(self.given(earlier - 1, self.symbols[:1]), g.Cast(tokens, to=6))
        lengths = last, g.Cast(g.Add(tokens, past), to=6)
        operands = packed, None, None, *self.pasts(x, shared, past, size), *lengths
        options = {"num_heads": shared * share, "kv_num_heads": shared}
        options |= {"local_window_size": choose.pick(-1, 1, 9), "softcap": choose.pick(0.0, 2.0)}
        options |= {"smooth_softmax": choose.below(2)}
        return self.contrib("GroupQueryAttention", *operands, **options)

    def masked(self, scores, batch, tokens):
        g, choose = self.g, self.choose
        if not (way := choose.pick(None, "add", "select")):
            return scores
        mask = self.given(choose.random().integers(0, 2, (batch, tokens)), self.symbols)
        mask = g.Unsqueeze(mask, [1, 2])
        penalty = F32.type(choose.pick(-10000, np.finfo(F32).min))
        if way == "select":
            return g.Where(g.Equal(mask, 0), penalty, scores)
        return g.Add(scores, g.Mul(g.Sub(F32.type(1), g.Cast(mask, to=1)), penalty))

    def sliced_heads(self, x):
        """A product for each entry of the batch, as exporters unroll attention's heads."""
        if self.symbols:
            return self.linear(x)
        g, (batch, _, depth) = self.g, self.shape(x)
        x, units = self.rounded(x), self.choose.channels()
        weights = self.rounded(self.fresh((batch, units, depth)))
        products = [
            g.Gemm(g.Gather(x, index), g.Gather(weights, index), transB=1) for index in range(batch)
        ]
        parameters = self.choose.calibrated(self.values(products[0]), self.stored_type())
        parts = (g.Unsqueeze(g.dq(g.q(each, *parameters), *parameters), [0]) for each in products)
        return g.Concat(*parts, axis=0)
