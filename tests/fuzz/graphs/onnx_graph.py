"""What every ONNX graph is made of: quantizers, weights, and the layers that suit any tensor."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from support import Graph

import qnnc
from fuzz.case import Case
from fuzz.graphs.choices import F32, I8, I32, U8
from qnnc.driver.sources import to_module

_MOST_ELEMENTS = 8000


@dataclass(frozen=True)
class Stored:
    name: str | np.ndarray
    scale: np.ndarray
    zero_point: np.ndarray
    axis: int = 1

    def __iter__(self):
        """The operands, in the order in which ONNX's ops take them."""
        return iter((self.name, self.scale, self.zero_point))


class OnnxGraph:
    """A layer takes the name of a float tensor, and returns another of the same rank.

    The first `outer` axes may be symbolic, so no layer depends on their sizes.
    """

    CHANNEL_AXIS: int

    def __init__(self, choose):
        self.choose, self.g, self.inputs = choose, Graph(), {}
        self.form = choose.weighted(self.FORMS)
        self.sources, self.known, self.outputs = {}, {}, []

    def case(self):
        choose = self.choose
        x = self.start()
        self.earlier = [x]
        layers = {self.round: 1, self.function: 3, self.clamp: 2, self.affine: 2, self.binary: 3}
        layers |= {self.move: 3, self.concatenate: 1, self.select: 1, **self.layers()}
        for _ in range(4):
            x = choose.weighted(layers)(x)
            if self.form != "dynamic" and not choose.one_in(4):
                x = self.rounded(x)
            self.earlier.append(x)
            if choose.one_in(10):
                self.outputs.append(x)
            if len(self.g.nodes) > 14 or not choose.one_in(3):
                break
            if self.values(x).size > _MOST_ELEMENTS:
                break
        if x in self.sources and choose.one_in(2):
            x = choose.pick(self.sources[x].name, self.g.ArgMax(x, axis=self.CHANNEL_AXIS))
        return Case(self.g.model(*dict.fromkeys([x, *self.outputs])), self.inputs)

    def given(self, values, symbols=()):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = self.known[name] = values
        return self.g.input(name, [*symbols, *values.shape[len(symbols) :]], values.dtype)

    def fresh(self, shape):
        """A new input, as a float tensor."""
        if self.form == "dynamic" or self.choose.one_in(3):
            return self.given(self.choose.float_inputs(shape), self.symbols)
        dtype = self.stored_type()
        name = self.given(self.choose.integers(shape, dtype), self.symbols)
        scale = self.choose.scale(8 / 256**dtype.itemsize)
        return self.dequantize(Stored(name, scale, self.choose.zero_point(dtype)))

    def values(self, x):
        if x not in self.known:
            shapes = {name: values.shape for name, values in self.inputs.items()}
            module = to_module(self.g.model(x), "the graph", shapes)
            (self.known[x],) = qnnc.compile(module, "reference", rewrites=False).run(self.inputs)
        return self.known[x]

    def shape(self, x):
        return self.values(x).shape

    def axis(self, x):
        """One that is not symbolic."""
        inner = range(max(1, len(self.symbols)), len(self.shape(x)))
        return self.choose.pick(self.CHANNEL_AXIS, *inner)

    def stored_type(self):
        return self.choose.stored_type() if self.form == "qdq" else self.choose.pick(U8, U8, I8)

    def dequantize(self, stored):
        real = self.g.DequantizeLinear(*stored, axis=stored.axis)
        self.sources[real] = stored
        return real

    def quantize(self, x, dtype=None, per_axis=False):
        axis = self.axis(x) if per_axis else 1
        count = self.shape(x)[axis] if per_axis else None
        dtype = self.stored_type() if dtype is None else dtype
        parameters = self.choose.calibrated(self.values(x), dtype, count)
        return Stored(self.g.QuantizeLinear(x, *parameters, axis=axis), *parameters, axis)

    def round(self, x):
        return self.dequantize(self.quantize(x, per_axis=self.choose.one_in(8)))

    def rounded(self, x):
        return x if x in self.sources else self.round(x)

    def stored(self, x, dtype=None):
        """In 8 bits with scalar parameters, as the QOperator ops take it."""
        source = self.sources.get(x)
        if (
            source
            and not source.scale.ndim
            and source.zero_point.dtype in (dtype or U8, dtype or I8)
        ):
            return source
        return self.quantize(x, self.choose.pick(U8, U8, I8) if dtype is None else dtype)

    def operator(self, kind, x, like, *operands, **attributes):
        """A QOperator op on `x`, whose last operands are the output's parameters.

        `like` is the same op in floats, to which those are fitted.
        """
        parameters = self.choose.calibrated(self.values(like), x.zero_point.dtype)
        add = self.g.QLinearMatMul if kind == "QLinearMatMul" else partial(self.contrib, kind)
        return self.dequantize(Stored(add(*x, *operands, *parameters, **attributes), *parameters))

    def contrib(self, kind, *operands, **attributes):
        name = getattr(self.g, kind)(*operands, **attributes)
        self.g.nodes[-1].domain = "com.microsoft"
        return name

    def weights(self, shape, axis, depth):
        choose = self.choose
        dtype = choose.weight_type() if self.form == "qdq" else choose.pick(I8, I8, I8, U8)
        count = choose.pick(shape[axis], None)
        scale = choose.scale(4 / 256**dtype.itemsize / depth**0.5, count)
        return Stored(
            choose.integers(shape, dtype), scale, choose.zero_point(dtype, count=count), axis
        )

    def real_weights(self, weights):
        """Dequantized, in one of the ways in which exporters write that."""
        real = self.g.DequantizeLinear(*weights, axis=weights.axis)
        match self.choose.weighted({"stored": 10, "quantized here": 1, "float": 1}):
            case "stored":
                return real
            case "float":
                return self.choose.floats(weights.name.shape, 0.2)
        _, *parameters = weights
        stored = self.g.QuantizeLinear(self.values(real), *parameters, axis=weights.axis)
        return self.g.DequantizeLinear(stored, *parameters, axis=weights.axis)

    def stored_bias(self, units):
        size = self.choose.pick(5000, 5000, 100, 2**31)
        return self.choose.random().integers(-size, size, units).astype(I32)

    def bias(self, x, weights, units):
        """In floats, in steps of the product's scale, or in steps of another."""
        source = self.sources.get(x)
        if source is None or source.scale.ndim or self.choose.one_in(4):
            return self.choose.floats(units)
        with np.errstate(all="ignore"):
            scale = source.scale * weights.scale * self.choose.pick(1, 1, 1, 1, 3)
        return self.g.DequantizeLinear(self.stored_bias(units), np.asarray(scale, F32), axis=0)

    def rescaled(self, sums, scale, weights, inner_axes=0):
        """What follows an integer product in a dynamically quantized graph."""
        weight_scale = (
            weights.scale.reshape(-1, *[1] * inner_axes) if weights.scale.ndim else weights.scale
        )
        return self.g.Mul(self.g.Cast(sums, to=1), self.g.Mul(scale, weight_scale))

    def function(self, x):
        g, choose = self.g, self.choose
        if self.form == "qoperator":
            kind, options = choose.pick(("Sigmoid", {}), ("LeakyRelu", {"alpha": 0.2}))
            like = getattr(g, kind)(x, **options)
            return self.operator("QLinear" + kind, self.stored(x), like, **options)
        kinds = ("Sigmoid", "LeakyRelu", "Tanh", "HardSwish", "HardSigmoid", "Erf", "Abs", "Neg")
        kinds += ("Exp", "Sqrt", "Log", "Elu", "Softplus")
        match choose.pick("plain", "plain", "gelu", "silu", "softmax"):
            case "plain":
                return getattr(g, choose.pick(*kinds))(x)
            case "gelu":
                return self.gelu(x)
            case "silu":
                return g.Mul(x, g.Sigmoid(x))
        return g.Softmax(x, axis=self.axis(x))

    def gelu(self, x):
        g = self.g
        if self.choose.one_in(2):
            erf = g.Erf(g.Div(x, F32.type(2**0.5)))
            return g.Mul(g.Mul(x, g.Add(erf, F32.type(1))), F32.type(0.5))
        return g.Gelu(x, approximate=self.choose.pick("none", "none", "tanh"))

    def clamp(self, x):
        if self.choose.one_in(2):
            return self.g.Clip(x, *F32.type(self.choose.pick((0, 6), (-1, 1), (0.3, 99))))
        return self.g.Relu(x)

    def affine(self, x):
        choose, axis, shape = self.choose, self.axis(x), self.shape(x)
        vector = (shape[axis], *[1] * len(shape[axis:][1:]))
        for _ in range(choose.pick(1, 2)):
            constant = choose.floats(choose.pick((), vector), choose.pick(1, 1, 1, 300))
            kind = choose.pick(self.g.Add, self.g.Mul, self.g.Sub, self.g.Div)
            x = kind(constant, x) if choose.one_in(4) else kind(x, constant)
        return x

    def partner(self, x):
        """An earlier tensor of the same shape, or a new one."""
        alike = [each for each in self.earlier if each != x and self.shape(each) == self.shape(x)]
        return self.choose.pick(*alike) if alike else self.fresh(self.shape(x))

    def binary(self, x):
        other = self.partner(x)
        if self.choose.one_in(4):
            other = self.g.ReduceMax(other, [self.axis(x)])
        if self.form != "qoperator":
            kind = self.choose.pick("Add", "Add", "Sub", "Mul", "Max", "Min")
            return getattr(self.g, kind)(*self.choose.pick((x, other), (other, x)))
        kind, lhs = self.choose.pick("Add", "Mul"), self.stored(x)
        rhs = self.stored(other, lhs.zero_point.dtype)
        return self.operator("QLinear" + kind, lhs, getattr(self.g, kind)(x, other), *rhs)

    def select(self, x):
        other = self.partner(x)
        return self.g.Where(self.g.Less(x, other), self.choose.pick(other, F32.type(0)), x)

    def concatenate(self, x):
        return self.g.Concat(x, self.partner(x), axis=self.axis(x))

    def move(self, x):
        g, choose, axis, shape = self.g, self.choose, self.axis(x), self.shape(x)
        outer = max(1, len(self.symbols))
        order = [*range(outer), *(outer + choose.random().permutation(len(shape) - outer)).tolist()]
        match choose.pick("transpose", "reshape", "slice", "pad", "gather", "reduce"):
            case "transpose":
                return g.Transpose(x, perm=order)
            case "reshape":
                return g.Reshape(x, [0] * outer + [shape[each] for each in order[outer:]])
            case "slice":
                step = choose.pick(1, 2, -1)
                return g.Slice(x, [choose.below(shape[axis])], [step * 9999], [axis], [step])
            case "pad":
                widths, value = [choose.below(3), choose.below(3)], choose.pick(0, 0, 0.5, 99)
                return g.Pad(x, widths, F32.type(value), [axis])
            case "gather":
                indices = choose.random().integers(-shape[axis], shape[axis], choose.length())
                return g.Gather(x, self.given(indices) if choose.one_in(3) else indices, axis=axis)
        return choose.pick(g.ReduceMean, g.ReduceMax, g.ReduceMin, g.ReduceSum)(x, [axis])
