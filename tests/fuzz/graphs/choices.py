"""The decisions that make a graph. Hypothesis shrinks each towards its first option."""

from functools import cache

import numpy as np
from hypothesis import strategies
from support import random_array

U8, I8, U16, I16, I32, F32 = map(np.dtype, ("u1", "i1", "u2", "i2", "i4", "f4"))

# Around the widths of vectors, tiles and dot products.
_CHANNELS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 16, 17, 24, 31, 32, 32, 33, 48, 64, 65, 80)
_LENGTHS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 13, 16, 17)
_ODD_FLOATS = (0.0, -0.0, 1e-42, -1e-30, 3e9, -3e38, 3e38, np.inf, -np.inf, np.nan)
_ODD_SCALES = (1e-12, 1e12, 1e-30, 1e30, 1e-41, 3e38, -0.03)


@cache
def _below(count):
    return strategies.integers(0, count - 1)


class Choices:
    """Hypothesis draws the structure. NumPy fills the tensors, from seeds that Hypothesis draws."""

    def __init__(self, draw):
        self._draw = draw

    def below(self, count):
        return self._draw(_below(count))

    def pick(self, *options):
        return options[self.below(len(options))]

    def weighted(self, weights):
        return self.pick(*(option for option, weight in weights.items() for _ in range(weight)))

    def one_in(self, count):
        return self.below(count) == count - 1

    def random(self):
        return np.random.default_rng(self.below(256))

    def channels(self):
        return self.pick(*_CHANNELS)

    def image_channels(self):
        """Winograd and the depthwise kernel need whole vectors."""
        return self.pick(16, 32, 48) if self.one_in(3) else self.channels()

    def length(self):
        return self.pick(*_LENGTHS)

    def stored_type(self):
        return self.weighted({U8: 8, I8: 6, U16: 1, I16: 1})

    def weight_type(self):
        return self.weighted({I8: 12, U8: 3, I16: 1})

    def integers(self, shape, dtype):
        """Bell-shaped values suit the implementations that have a proof. Extremes strain it."""
        random, limits = self.random(), np.iinfo(dtype)
        middle, span = (limits.min + limits.max + 1) // 2, limits.max - limits.min
        match self.weighted({"uniform": 4, "bell": 4, "narrow": 2, "ends": 2, "one end": 1}):
            case "uniform":
                return random_array(random, shape, dtype)
            case "ends":
                values = random.choice([limits.min, limits.max], shape)
            case "one end":
                values = np.full(shape, self.pick(limits.max, limits.min))
            case spread:
                values = random.normal(middle, span / (7 if spread == "bell" else 25), shape)
        return np.asarray(np.clip(values, limits.min, limits.max)).astype(dtype)

    def floats(self, shape, size=1.0):
        values = self.random().normal(0, size, shape)
        if self.one_in(4):  # these land on ties, at a scale that is a power of two
            values = np.rint(values * 64) / 64
        return np.asarray(values, F32)

    def float_inputs(self, shape):
        values = self.floats(shape, self.pick(1, 1, 1, 40, 1e-3))
        if self.one_in(8):
            odd = _ODD_FLOATS[: self.below(len(_ODD_FLOATS)) + 1]
            values.flat[self.random().integers(values.size, size=len(odd))] = odd
        return values

    def scale(self, near, count=None):
        """A scalar, or with `count` a vector, that is mostly of about the size asked for."""
        shape = () if count is None else (count,)
        scale = np.asarray(near * self.random().uniform(0.7, 1.5, shape))
        match self.weighted({"near": 26, "power": 8, "fine": 2, "coarse": 2, "dead": 1, "odd": 1}):
            case "power":
                scale = 2 ** np.rint(np.log2(scale))
            case "fine":
                scale = scale / 9
            case "coarse":
                scale = scale * 30
            case "dead":
                scale.flat[0] *= 1e-7
            case "odd":
                scale.flat[-1] = self.pick(*_ODD_SCALES)
        return np.asarray(np.copysign(np.clip(abs(scale), 1e-44, 3e38), scale), F32)

    def zero_point(self, dtype, near=None, count=None):
        limits, shape = np.iinfo(dtype), () if count is None else (count,)
        middle = (limits.min + limits.max + 1) // 2
        near = middle if near is None else near
        match self.weighted({"near": 5, "middle": 3, "spread": 3, "end": 1}):
            case "near":
                values = near
            case "middle":
                values = middle
            case "spread":
                values = near + self.random().integers(-20, 20, shape)
            case _:
                values = self.pick(limits.min, limits.max)
        return np.full(shape, np.clip(values, limits.min, limits.max), dtype)

    def calibrated(self, values, dtype, count=None):
        """A scale and a zero point that roughly cover `values`, so that few results saturate."""
        finite, limits = np.asarray(values, float)[abs(values) < 1e30], np.iinfo(dtype)
        low, high = finite.min(initial=0), finite.max(initial=0)
        step = max((high - low) / (limits.max - limits.min), 1e-30) if high > low else 1
        near = limits.min - round(low / step)
        return self.scale(step, count), self.zero_point(dtype, near, count)

    def window(self, image):
        """A kernel, strides, dilations and padding (top, left, bottom, right) that fit `image`."""
        if self.one_in(3):
            return (3, 3), (1, 1), (1, 1), [1] * 4
        kernel = self.pick((1, 1), (1, 1), (3, 3), (3, 3), (2, 2), (1, 3), (5, 2), (5, 5), (7, 7))
        strides = self.pick((1, 1), (1, 1), (1, 1), (2, 2), (2, 2), (1, 3), (2, 1))
        dilations = self.weighted({(1, 1): 8, (2, 2): 1, (1, 2): 1})
        match self.pick("same", "same", "none", "uneven"):
            case "same":
                padding = [(size - 1) // 2 for size in kernel] * 2
            case "none":
                padding = [0] * 4
            case _:
                padding = [self.below(size) for size in kernel * 2]
        fits = all(
            (kernel[axis] - 1) * dilations[axis] < extent + padding[axis] + padding[axis + 2]
            for axis, extent in enumerate(image)
        )
        if not fits:
            dilations, padding = (1, 1), [size // 2 for size in kernel] * 2
        return kernel, strides, dilations, padding

    def groups(self, channels):
        """The groups of a convolution, and its output channels."""
        divisors = [each for each in (2, 3, 4) if channels % each == 0]
        groups = self.pick(1, 1, 1, 1, channels, channels, self.pick(1, *divisors))
        if groups == 1:
            return groups, self.channels()
        return groups, groups * (self.pick(1, 1, 1, 2) if groups == channels else self.length())
