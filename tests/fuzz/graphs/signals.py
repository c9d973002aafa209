"""Pieces of voices: scatters, running sums, noise and transforms, on batch x time x features."""

import numpy as np

from fuzz.graphs.choices import F32, I32
from fuzz.graphs.onnx_tokens import TokenGraph


class SignalGraph(TokenGraph):
    """What decides an index, or has a pole, reads an input: no rewrite can then move it."""

    def layers(self):
        layers = {self.scatter_elements: 5, self.scatter_rows: 5, self.running_sum: 6}
        layers |= {self.noise: 4, self.one_hot: 2, self.transform: 3, self.frames: 3}
        return layers | {self.wave: 3, self.window: 1, self.shift: 3, self.linear: 2}

    def reduction(self):
        return self.choose.pick("none", "none", "add", "mul", "max", "min")

    def indices(self, shape, size, symbols=()):
        return self.given(self.choose.random().integers(-size, size, shape), symbols)

    def scatter_elements(self, x):
        axis, shape = self.choose.pick(2, 1, 0), self.shape(x)
        indices = self.indices(shape, shape[axis], self.symbols)
        return self.g.ScatterElements(
            x, indices, self.partner(x), axis=axis, reduction=self.reduction()
        )

    def scatter_rows(self, x):
        shape, depth, count = self.shape(x), self.choose.pick(2, 3), self.choose.length()
        symbols = [f"updates{len(self.inputs)}"] * self.choose.below(2)
        indices = self.indices((count, depth), np.array(shape[:depth]), symbols)
        updates = self.given(self.choose.floats((count, *shape[depth:])), symbols)
        return self.g.ScatterND(x, indices, updates, reduction=self.reduction())

    def running_sum(self, x):
        choose = self.choose
        options = {"exclusive": choose.below(2), "reverse": choose.below(2)}
        if not choose.one_in(3):
            return self.g.CumSum(x, choose.below(3), **options)
        terms = choose.integers(self.shape(x), choose.pick(I32, choose.stored_type()))
        sums = self.g.CumSum(self.given(terms, self.symbols), choose.below(3), **options)
        return self.g.Add(x, self.g.Cast(sums, to=1))

    def noise(self, x):
        g, choose = self.g, self.choose
        seed = choose.pick({}, {"seed": float(choose.below(9))})
        if (kind := choose.pick("RandomUniformLike", "RandomNormalLike", "")) != "":
            return g.Add(x, getattr(g, kind)(x, **seed))
        chances = self.given(choose.random().random(self.shape(x), F32), self.symbols)
        return g.Mul(x, g.Bernoulli(chances, **seed))

    def one_hot(self, x):
        *outer, depth = self.shape(x)
        indices = self.indices(outer, depth + 2, self.symbols)
        return self.g.Add(x, self.g.OneHot(indices, depth, self.choose.floats(2)))

    def wave(self, x):
        kinds = "Sin", "Cos", "Tan", "Atan", "Asin", "Acos", "Sinh", "Asinh", "Acosh", "Atanh"
        angles = self.given(self.choose.float_inputs(self.shape(x)), self.symbols)
        return self.g.Add(x, getattr(self.g, self.choose.pick(*kinds))(angles))

    def window(self, x):
        window = getattr(self.g, self.choose.pick("HannWindow", "HammingWindow", "BlackmanWindow"))
        length = self.g.Gather(self.g.Shape(x), 1)
        return self.g.Mul(x, self.g.Unsqueeze(window(length, periodic=self.choose.below(2)), [1]))

    def transform(self, x):
        g, choose = self.g, self.choose
        spectrum = g.DFT(g.Unsqueeze(x, [3]), None, choose.pick(2, 1), inverse=choose.below(2))
        return g.Gather(spectrum, choose.below(2), axis=3)

    def frames(self, x):
        g, choose = self.g, self.choose
        length = min(choose.length(), features := self.shape(x)[2])
        window = choose.pick(None, choose.floats(length))
        signals = g.Reshape(x, [-1, features, 1])
        spectra = g.STFT(signals, choose.pick(3, 5, 16), window, length, onesided=choose.below(2))
        count = int(np.prod(self.shape(spectra)[1:]))
        return g.Reshape(spectra, g.Concat(g.Shape(x, end=2), [count], axis=0))

    def shift(self, x):
        """Pads by a width that follows from the length, and takes as many steps from the end."""
        g, length = self.g, self.g.Shape(x, start=1, end=2)
        width = g.Sub(length, [self.choose.below(4)])
        padded = g.Pad(x, g.Concat([3], width, axis=0), None, [1])
        return g.Slice(padded, g.Neg(length), [2**62], [1])
