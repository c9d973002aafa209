"""Convolutional networks, on tensors of batch x channels x height x width."""

from math import prod
from typing import ClassVar

from fuzz.graphs.choices import F32
from fuzz.graphs.onnx_graph import OnnxGraph, Stored


class ImageGraph(OnnxGraph):
    CHANNEL_AXIS = 1
    FORMS: ClassVar = {"qdq": 7, "qoperator": 2, "dynamic": 1}

    def start(self):
        choose = self.choose
        self.symbols = ("batch",) if choose.one_in(5) else ()
        batch, channels = choose.pick(1, 1, 2, 3), choose.image_channels()
        height, width = choose.length(), choose.length()
        if choose.one_in(6):
            return self.g.Transpose(self.fresh((batch, height, width, channels)), perm=[0, 3, 1, 2])
        return self.fresh((batch, channels, height, width))

    def layers(self):
        return {
            self.conv: 14,
            self.transposed_conv: 1,
            self.pool: 4,
            self.classify: 3,
            self.resize: 1,
        }

    def conv(self, x):
        g, choose, (_, channels, *image) = self.g, self.choose, self.shape(x)
        kernel, strides, dilations, pads = choose.window(image)
        groups, units = choose.groups(channels)
        shape = (units, channels // groups, *kernel)
        weights = self.weights(shape, 0, prod(shape[1:]))
        options = {"strides": strides, "dilations": dilations, "pads": pads, "group": groups}
        if self.form == "dynamic":
            stored, scale, zero_point = g.DynamicQuantizeLinear(x, outputs=3)
            sums = g.ConvInteger(stored, weights.name, zero_point, weights.zero_point, **options)
            return g.Add(self.rescaled(sums, scale, weights, 2), choose.floats((units, 1, 1)))
        if self.form == "qoperator":
            stored, like = self.stored(x), g.Conv(x, g.dq(*weights, 0), **options)
            parameters = choose.calibrated(self.values(like), stored.zero_point.dtype)
            bias = self.stored_bias(units) if choose.one_in(2) else None
            name = g.QLinearConv(*stored, *weights, *parameters, bias, **options)
            return self.dequantize(Stored(name, *parameters))
        x = x if choose.one_in(10) else self.rounded(x)
        bias = self.bias(x, weights, units) if choose.one_in(2) else None
        if choose.one_in(6):
            x = g.Pad(x, [0, 0, *pads[:2], 0, 0, *options.pop("pads")[2:]])
        y = g.Conv(x, self.real_weights(weights), bias, **options)
        if choose.one_in(8):
            factor, shift, mean = (choose.floats(units) for _ in range(3))
            y = g.BatchNormalization(y, factor, shift, mean, abs(choose.floats(units)))
        return self.clamp(y) if choose.one_in(3) else y

    def transposed_conv(self, x):
        choose, channels = self.choose, self.shape(x)[1]
        kernel, strides = choose.pick((2, 2), (3, 3), (1, 4)), choose.pick((2, 2), (1, 1), (1, 3))
        groups, units = choose.groups(channels)
        weights = self.weights((channels, units // groups, *kernel), choose.pick(1, 0), channels)
        pads = [choose.below((size + 1) // 2) for size in kernel * 2]
        options = {"strides": strides, "pads": pads, "group": groups}
        bias = choose.floats(units) if choose.one_in(2) else None
        return self.g.ConvTranspose(self.rounded(x), self.real_weights(weights), bias, **options)

    def pool(self, x):
        kernel, strides, _, pads = self.choose.window(self.shape(x)[2:])
        options = {"kernel_shape": kernel, "strides": strides, "pads": pads}
        options["ceil_mode"] = self.choose.one_in(3)
        kind = self.choose.pick("MaxPool", "AveragePool", "GlobalAveragePool")
        if kind == "AveragePool":
            options["count_include_pad"] = self.choose.one_in(2)
        options = {} if kind == "GlobalAveragePool" else options
        y = getattr(self.g, kind)(x, **options)
        if self.form == "qoperator" and kind != "MaxPool":
            return self.operator("QLinear" + kind, self.stored(x), y, **options)
        return y

    def classify(self, x):
        g, choose = self.g, self.choose
        depth, units, is_transposed = prod(self.shape(x)[1:]), choose.channels(), choose.one_in(2)
        shape, axis = ((units, depth), 0) if is_transposed else ((depth, units), 1)
        weights, x = self.weights(shape, axis, depth), self.rounded(x)
        options = {"transB": is_transposed, "alpha": choose.pick(1.0, 1.0, 0.3)}
        if self.form == "qoperator":
            rows = self.stored(g.Flatten(x))
            y = self.contrib("QGemm", *rows, *weights, self.stored_bias(units), **options)
        else:
            bias = self.bias(x, weights, units)
            y = g.Gemm(g.Flatten(x), self.real_weights(weights), bias, **options)
        return g.Unsqueeze(y, [2, 3])

    def resize(self, x):
        factors = F32.type([1, 1, *self.choose.pick((2, 2), (1, 3))])
        return self.g.Resize(x, None, factors, mode=self.choose.pick("nearest", "linear"))
