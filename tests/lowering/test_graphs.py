"""Random networks, which put layouts, fusion and the arena through combinations of ops."""

import numpy as np
import pytest
from support import NATIVE_TARGETS, assert_matches_reference, on_native_targets, random_array

import qnnc
from qnnc.dialects.tensors import dtype_of, shape_of


class Network:
    """Grows by one layer at a time, each on some earlier 8-bit image."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.b = qnnc.Builder()
        shape = (self.pick(1, 1, 2), self.pick(1, 3, 8, 20), self.pick(1, 5, 8), self.pick(1, 6, 9))
        self.images = [self.b.quantize(self.b.input("x", shape, "float32"), 0.02, -3)]

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def zero_point(self, dtype):
        return self.pick(0, int(random_array(self.random, (), dtype)) // 2)

    def requantize(self, sums, depth):
        dtype, channels = self.pick("int8", "uint8"), shape_of(sums)[1]
        return self.b.requantize(
            sums,
            bias=self.pick(None, self.random.integers(-999, 999, channels, np.int32)),
            input_scale=self.random.uniform(0.5, 1, self.pick((), channels)),
            output_scale=100 * depth**0.5,
            output_zero_point=self.zero_point(dtype),
            dtype=dtype,
        )

    def window(self, x):
        kernel = [self.pick(1, 2, 3) for _ in range(2)]
        padding = [self.random.integers(size) for size in kernel * 2]
        for axis, size in enumerate(shape_of(x)[2:]):
            padding[axis] = max(padding[axis], kernel[axis] - size)
        return kernel, {"strides": self.pick(1, 1, 2), "padding": padding}

    def conv(self, x):
        channels, dtype = shape_of(x)[1], self.pick("int8", "uint8")
        groups = self.pick(1, 1, channels, 2 - channels % 2)
        kernel, window = self.window(x)
        shape = (groups * self.pick(1, 2, 8, 17 if groups == 1 else 1), channels // groups, *kernel)
        sums = self.b.conv2d(
            x,
            random_array(self.random, shape, dtype),
            input_zero_point=self.zero_point(dtype_of(x)),
            weight_zero_point=self.zero_point(dtype),
            groups=groups,
            **window,
        )
        return self.requantize(sums, np.prod(shape[1:]))

    def dense(self, x):
        depth = shape_of(x)[-1]
        weights = random_array(self.random, (self.pick(1, depth, 11), depth), "int8")
        return self.requantize(self.b.dense(x, weights, input_zero_point=5), depth)

    def attend(self, x):
        sums = self.b.batch_matmul(x, self.b.transpose(x, (0, 1, 3, 2)), weight_zero_point=9)
        return self.requantize(sums, 4 * shape_of(x)[-1])

    def add(self, x):
        def fits(other):
            return all(a == b or b == 1 for a, b in zip(shape_of(x), shape_of(other), strict=True))

        other = self.pick(*filter(fits, self.images))
        return self.b.add(x, other, lhs_scale=0.4, rhs_scale=0.5, output_scale=1, rhs_zero_point=4)

    def max_pool(self, x):
        kernel, window = self.window(x)
        return self.b.max_pool2d(x, kernel, **window)

    def average_pool(self, x):
        kernel, window = self.pick(self.window(x), (shape_of(x)[2:], {}))
        return self.b.avg_pool2d(x, kernel, input_scale=1, output_scale=0.7, **window)

    def relu(self, x):
        return self.b.relu(x, 7)

    def transpose(self, x):
        return self.b.transpose(x, self.random.permutation(4))

    def reshape(self, x):
        return self.b.reshape(x, self.random.permutation(shape_of(x)))

    def build(self, layers):
        kinds = [self.conv] * 4 + [self.add] * 3 + [self.dense, self.attend, self.max_pool]
        kinds += [self.average_pool, self.relu, self.transpose, self.reshape]
        for _ in range(layers):
            self.images.append(self.pick(*kinds)(self.pick(*self.images[-2:], self.images[-1])))
        return self.b.build(self.b.dequantize(self.images[-1], 0.1), self.pick(*self.images))


@pytest.mark.parametrize("seed", range(60))
def test_random_network(seed):
    assert_matches_reference(Network(seed).build(8), NATIVE_TARGETS[seed % len(NATIVE_TARGETS)])


@on_native_targets
def test_outputs_that_no_kernel_computes(target):
    b = qnnc.Builder()
    x = b.input("x", (2, 6), "uint8")
    b.input("unused", (), "float32")
    y = b.relu(x, 100)
    constant = b.constant(np.arange(3, dtype=np.int16))
    module = b.build(x, b.reshape(x, (3, -1)), y, y, b.reshape(y, (4, 3)), constant)
    assert_matches_reference(module, target)


@on_native_targets
def test_scalars(target):
    b = qnnc.Builder()
    module = b.build(b.dequantize(b.quantize(b.input("x", (), "float32"), 0.1), 0.2))
    assert_matches_reference(module, target)


def test_long_elementwise_chain():
    b = qnnc.Builder()
    x = b.input("x", (40,), "int8")
    for index in range(60):
        x = b.requantize(x, input_scale=1, output_scale=(0.9, 1.1)[index % 2])
    assert_matches_reference(b.build(x), "host")
