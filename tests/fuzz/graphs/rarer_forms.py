"""Small floats, volumes, channels last, sampling, sparse tensors and old opsets."""

from math import prod

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from support import Graph

from fuzz.case import Case
from fuzz.graphs.choices import F32, U8
from fuzz.graphs.onnx_graph import Stored
from fuzz.graphs.onnx_images import ImageGraph

_SMALL_FLOATS = "FLOAT8E4M3FN", "FLOAT8E5M2", "FLOAT8E4M3FNUZ", "FLOAT8E5M2FNUZ", "FLOAT4E2M1"
_FIRST, _LAST = [0, 3, 1, 2], [0, 2, 3, 1]


def _make_sparse(graph, dense):
    values = numpy_helper.to_array(dense).ravel()
    (places,) = np.nonzero(values)
    parts = numpy_helper.from_array(values[places], dense.name), numpy_helper.from_array(places)
    graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, dense.dims))
    graph.initializer.remove(dense)


class RareImageGraph(ImageGraph):
    """Grids and boxes are inputs, so that no rewrite can move a sample to another pixel."""

    def case(self):
        case = super().case()
        graph = case.source.graph
        if graph.initializer and self.choose.one_in(3):
            _make_sparse(graph, max(graph.initializer, key=lambda each: prod(each.dims)))
        return case

    def layers(self):
        layers = {self.small_activations: 6, self.small_weights: 5, self.volume: 8}
        return layers | {self.channels_last: 4, self.grid_sample: 6, self.roi_align: 6}

    def small_type(self):
        return TensorProto.DataType.Value(self.choose.pick(*_SMALL_FLOATS))

    def scale_for(self, shape, axis):
        """With the attributes that say how it lies."""
        choose = self.choose
        match choose.pick("tensor", "axis", "blocks"):
            case "tensor":
                return choose.scale(0.3), {}
            case "blocks" if all(isinstance(size, int) for size in shape):
                block = choose.pick(2, 3, 16)
                blocks = (*shape[:axis], -(-shape[axis] // block), *shape[axis + 1 :])
                scale = choose.scale(0.3, prod(blocks)).reshape(blocks)
                return scale, {"axis": axis, "block_size": block}
        return choose.scale(0.3, shape[axis]), {"axis": axis}

    def small_activations(self, x):
        g, choose = self.g, self.choose
        saturate = int(not choose.one_in(3))
        if choose.one_in(3):
            code = choose.pick(self.small_type(), TensorProto.BFLOAT16, TensorProto.FLOAT8E8M0)
            return g.Cast(g.Cast(x, to=code, saturate=saturate), to=TensorProto.FLOAT)
        shape = (*self.symbols, *self.shape(x)[len(self.symbols) :])
        scale, how = self.scale_for(shape, self.axis(x))
        bits = g.QuantizeLinear(x, scale, output_dtype=self.small_type(), saturate=saturate, **how)
        return g.DequantizeLinear(bits, scale, **how)

    def small_weights(self, x):
        g, choose = self.g, self.choose
        shape = (choose.channels(), self.shape(x)[1], *choose.pick((1, 1), (3, 3)))
        values = choose.floats(shape)
        if choose.one_in(4):
            weights = g.Cast(g.Cast(values, to=TensorProto.BFLOAT16), to=TensorProto.FLOAT)
        else:
            scale, how = self.scale_for(shape, choose.below(2))
            weights = g.DequantizeLinear(g.Cast(values, to=self.small_type()), scale, **how)
        if choose.one_in(3):
            weights = g.Gather(weights, self.given(choose.random().integers(shape[0], size=5)))
        return g.Conv(x, weights, pads=[shape[2] // 2] * 4)

    def volume(self, x):
        """The channels are split into a depth."""
        g, choose, (_, channels, *image) = self.g, self.choose, self.shape(x)
        depth = choose.pick(*(each for each in (4, 3, 2, 5, 1) if channels % each == 0))
        x = g.Reshape(x, [0, channels // depth, depth, *image])
        kernel, strides, dilations, pads = choose.window(image)
        taps, (groups, units) = choose.pick(3, 2, 1), choose.groups(channels // depth)
        options = {"strides": [choose.pick(1, 2), *strides], "dilations": [1, *dilations]}
        options |= {"pads": [taps // 2, *pads[:2], taps // 2, *pads[2:]], "group": groups}
        shape = (units, channels // depth // groups, taps, *kernel)
        weights = self.weights(shape, 0, prod(shape[1:]))
        if self.form == "qdq":
            x = self.rounded(x)
            y = g.Conv(x, self.real_weights(weights), self.bias(x, weights, units), **options)
        elif self.form == "qoperator":
            y = self.qlinear_conv(x, weights, lambda *operands: g.QLinearConv(*operands, **options))
        else:
            stored, scale, zero_point = g.DynamicQuantizeLinear(x, outputs=3)
            sums = g.ConvInteger(stored, weights.name, zero_point, weights.zero_point, **options)
            y = self.rescaled(sums, scale, weights, 3)
        _, *merged, height, width = self.shape(y)
        return g.Reshape(y, [0, prod(merged), height, width])

    def qlinear_conv(self, x, weights, convolve):
        stored = self.stored(x)
        parameters = self.choose.calibrated(self.values(x), stored.zero_point.dtype)
        return self.dequantize(Stored(convolve(*stored, *weights, *parameters), *parameters))

    def channels_last(self, x):
        g, choose, (_, channels, *image) = self.g, self.choose, self.shape(x)
        kernel, strides, _, pads = choose.window(image)
        window = {"kernel_shape": kernel, "strides": strides, "pads": pads}
        shape = (choose.channels(), channels, *kernel)

        def convolve(name, *others):
            last = g.Transpose(name, perm=_LAST)
            last = self.contrib("QLinearConv", last, *others, channels_last=1, **window)
            if choose.one_in(2):
                last = self.contrib("NhwcMaxPool", last, kernel_shape=[2, 2], pads=[1, 0, 0, 1])
            return g.Transpose(last, perm=_FIRST)

        return self.qlinear_conv(x, self.weights(shape, 0, prod(shape[1:])), convolve)

    def grid_sample(self, x):
        choose = self.choose
        grid = choose.float_inputs((self.shape(x)[0], choose.length(), choose.length(), 2))
        options = {"mode": choose.pick("linear", "linear", "nearest", "cubic")}
        options["padding_mode"] = choose.pick("zeros", "border", "reflection")
        grid = self.given(grid, self.symbols)
        return self.g.GridSample(x, grid, align_corners=choose.below(2), **options)

    def roi_align(self, x):
        """One box for each image, which keeps the batch."""
        choose, batch = self.choose, self.shape(x)[0]
        with np.errstate(over="ignore"):
            boxes = choose.float_inputs((batch, 4)) * 4 + F32.type([2, 2, 8, 8])
        indices = choose.random().integers(batch, size=batch)
        options = {"mode": choose.pick("avg", "max"), "sampling_ratio": choose.pick(0, 2, 1)}
        options["coordinate_transformation_mode"] = choose.pick("half_pixel", "output_half_pixel")
        options |= {"output_height": choose.pick(2, 1, 7), "output_width": choose.pick(3, 1, 4)}
        given = (self.given(each, self.symbols) for each in (boxes, indices))
        return self.g.RoiAlign(x, *given, spatial_scale=choose.pick(1.0, 0.25), **options)


class OldGraph:
    """Ops that changed before opset 10, which is the first that can quantize."""

    def __init__(self, choose):
        self.choose, self.g = choose, Graph(choose.pick(9, 8, 7))

    def case(self):
        g, choose = self.g, self.choose
        shape = (choose.pick(1, 2), choose.channels(), choose.length(), choose.length())
        x = g.input("x", (choose.pick(shape[0], "batch"), *shape[1:]), U8)
        x = g.Cast(x, to=TensorProto.FLOAT)
        for _ in range(choose.pick(1, 2, 3)):
            x = self.layer(x)
        return Case(g.model(x), {"x": choose.integers(shape, U8)})

    def layer(self, x):
        g, choose = self.g, self.choose
        match choose.pick("upsample", "slice", "pool", "dropout"):
            case "upsample":
                factors = [1.0, 1.0, *choose.pick((2.0, 2.0), (1.0, 3.0))]
                mode = choose.pick("nearest", "linear")
                if g.opset < 9:
                    return g.Upsample(x, scales=factors, mode=mode)
                return g.Upsample(x, F32.type(factors), mode=mode)
            case "slice":
                return g.Slice(x, starts=[0], ends=[choose.length()], axes=[choose.pick(1, 2, 3)])
            case "pool":
                pool = choose.pick(g.MaxPool, g.AveragePool)
                return pool(x, kernel_shape=[2, 2], pads=[1, 0, 0, 1])
        return g.Dropout(x, ratio=0.5)
