"""Random QDQ graphs, which put the rewrites through orders that no one thought of.

Every scale and constant is a small power of two, so float32 is exact, and the rewritten graph must
give the very values of the graph as written.
"""

import numpy as np
import pytest
from support import Graph, random_array, random_inputs
from test_rewrites import F32, I8, U8, qnn_stage

import qnnc

SIDE = 4
"""Every axis has this size, so that any two tensors combine, and any axis can be mistaken."""
SHAPE = (SIDE,) * 4


class Network:
    """Grows by one op at a time, each on earlier float tensors."""

    def __init__(self, seed):
        self.random, self.g = np.random.default_rng(seed), Graph()
        self.tensors = [self.g.dq(self.g.input(name, SHAPE, U8), *self.form()) for name in "ab"]

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def axis(self):
        return self.pick(0, 1, 2, 3, -1)

    def other(self):
        return self.pick(*self.tensors)

    def form(self, dtype=U8, unit=2.0**-4):
        shape = self.pick((), (), (SIDE,))
        scale = unit * 2.0 ** self.random.integers(-1, 2, shape)
        return scale, dtype(self.random.integers(-9, 9, shape) + 128 * (dtype is U8)), self.axis()

    def constant(self):
        shape = self.pick((), (), (SIDE,), (SIDE, 1, 1), (SIDE, SIDE))
        return F32(self.random.choice([-2, -0.5, 0.5, 1, 2], shape))

    def weights(self, *shape):
        return self.g.dq(random_array(self.random, shape, I8) // 32, *self.form(I8, 0.25)[:2], 0)

    def round(self, x):
        form = self.form(self.pick(U8, I8))
        return self.g.dq(self.g.q(x, *form), *form)

    def transpose(self, x):
        return self.g.Transpose(x, perm=self.random.permutation(4).tolist())

    def reshape(self, x):
        flat = self.g.Reshape(x, self.pick([-1, SIDE], [SIDE, -1], [SIDE, SIDE, 1, -1]))
        return self.g.Reshape(self.pick(self.g.Relu, self.g.Neg, self.g.Transpose)(flat), SHAPE)

    def rotate(self, x):
        axis = self.axis()
        halves = self.g.Slice(x, [1], [SIDE], [axis]), self.g.Slice(self.other(), [0], [1], [axis])
        return self.g.Concat(*halves, axis=axis)

    def gather(self, x):
        return self.g.Gather(x, self.random.integers(-SIDE, SIDE, SIDE), axis=self.axis())

    def shift(self, x):
        padded = self.g.Pad(x, [1, 0], F32(self.pick(0, 0, 0.5, 99)), [axis := self.axis()])
        return self.g.Slice(padded, [SIDE - 1], [-99], [axis], [-1])

    def clamp(self, x):
        return self.g.Clip(x, F32(self.pick(0, -1, -2.25)), self.pick(None, F32(6)))

    def affine(self, x):
        operands = self.pick((x, self.constant()), (self.constant(), x))
        return self.pick(self.g.Add, self.g.Sub, self.g.Mul, self.g.Max)(*operands)

    def combine(self, x):
        return self.pick(self.g.Add, self.g.Sub, self.g.Max, self.g.Min)(x, self.other())

    def select(self, x):
        return self.g.Where(self.g.Less(self.other(), x), self.other(), x)

    def reduce(self, x):
        kind = self.pick(self.g.ReduceMax, self.g.ReduceMin, self.g.ReduceMean)
        return self.g.Expand(kind(x, [self.axis()]), SHAPE)

    def pool(self, x):
        window = {"kernel_shape": [2, 2], "pads": [1, 0, 0, 1]}
        return self.pick(self.g.MaxPool, self.g.AveragePool)(x, **window)

    def conv(self, x):
        padded = self.g.Pad(self.round(x), [0, 0, 1, 0, 0, 0, 0, 1])
        return self.g.Conv(padded, self.weights(SIDE, SIDE, 2, 2), F32([1, -2, 0.5, 0]))

    def dense(self, x):
        rows = self.g.Reshape(self.round(x), [-1, SIDE])
        return self.g.Reshape(self.g.Gemm(rows, self.weights(SIDE, SIDE), transB=1), SHAPE)

    def attend(self, x):
        return self.round(self.g.MatMul(self.round(x), self.round(self.other())))

    def build(self, ops):
        kinds = [self.round] * 5 + [self.transpose] * 4 + [self.affine, self.combine] * 2
        kinds += [self.reshape, self.rotate, self.gather, self.shift, self.clamp, self.select]
        kinds += [self.reduce, self.pool, self.conv, self.dense, self.attend]
        for _ in range(ops):
            self.tensors.append(self.pick(*kinds)(self.pick(*self.tensors[-2:], self.tensors[-1])))
        return self.g.model(self.round(self.tensors[-1]), self.round(self.pick(*self.tensors[:-1])))


@pytest.mark.parametrize("seed", range(60))
def test_random_graph_keeps_its_values(seed):
    model = Network(seed).build(10)
    literal = qnnc.compile(model, "reference", rewrites=False)
    inputs = random_inputs(literal)
    outputs = qnnc.compile(model, "host" if seed % 10 == 0 else "reference").run(inputs)
    np.testing.assert_array_equal(outputs, literal.run(inputs))
    qnn_stage(model)
