"""One product whose sums come near the limits of 16, 26 and 32 bits, or pass them.

The other graphs seldom strain a range proof: that takes few channels, a long window or 16 bits, and
extreme values in both operands, all at once.
"""

import numpy as np

import qnnc
from fuzz.case import Case
from fuzz.graphs.choices import I8, I16, U8, U16

_KERNELS = ((1, 2), (1, 4), (3, 3), (3, 3), (5, 5), (7, 7), (1, 31), (9, 1), (1, 600), (2, 1024))
_DEPTHS = (2, 255, 257, 511, 513, 1024, 70_000)


class LongSum:
    def __init__(self, choose):
        self.choose, self.b, self.inputs = choose, qnnc.Builder(), {}
        self.dtypes = choose.pick(
            (I16, I8), (I16, I16), (U8, I16), (I8, I16), (U8, I8), (I8, I8), (U16, I8), (I16, U8)
        )

    def case(self):
        sums = self.choose.weighted({self.conv: 4, self.dense: 1})()
        return Case(self.b.build(sums), self.inputs)

    def extremes(self, shape, dtype):
        """Mostly at one end, so that the products do not cancel."""
        choose, limits = self.choose, np.iinfo(dtype)
        if choose.one_in(5):
            return choose.integers(shape, dtype)
        inward = choose.random().integers(0, choose.pick(1, 2, 40), shape)
        return choose.pick(limits.max - inward, limits.min + inward).astype(dtype)

    def given(self, name, values):
        self.inputs[name] = values
        return self.b.input(name, values.shape, values.dtype)

    def product(self, method, input_shape, weight_shape, **options):
        x, weights = map(self.extremes, (input_shape, weight_shape), self.dtypes)
        for name, dtype in zip(("input", "weight"), self.dtypes, strict=True):
            options[name + "_zero_point"] = self.choose.zero_point(dtype, 0)
        if self.choose.one_in(8):
            weights = self.given("weights", weights)
        return method(self.given("x", x), weights, **options)

    def conv(self):
        choose = self.choose
        kernel, layout = choose.pick(*_KERNELS), choose.pick("NCHW", "NHWC")
        many = (16, 112, 128, 512) if kernel == (3, 3) else ()
        channels = choose.pick(1, 1, 1, 2, 3, *many)
        groups = choose.pick(1, 1, 1, channels)
        units = choose.pick(8, 1, 17) if groups == 1 else channels
        height, width = (size + choose.below(5) for size in kernel)
        sizes = {"N": 1, "C": channels, "H": height, "W": width}
        shapes = [sizes[letter] for letter in layout], (units, channels // groups, *kernel)
        options = {"strides": choose.pick(1, 1, 2), "padding": choose.pick(0, 1), "groups": groups}
        return self.product(self.b.conv2d, *shapes, layout=layout, **options)

    def dense(self):
        depth = self.choose.pick(*_DEPTHS)
        shapes = (self.choose.pick(1, 5), depth), (self.choose.pick(8, 1, 17), depth)
        return self.product(self.b.dense, *shapes)
