"""Graphs of integer ops from the builder, with every rounding, layout and form of parameter."""

from dataclasses import dataclass, replace

import numpy as np
from xdsl.ir import SSAValue

import qnnc
from fuzz.case import Case
from fuzz.graphs.choices import F32, I16, I32, U8
from qnnc.artifact.sizes import is_fixed
from qnnc.dialects.tensors import dtype_of, shape_of

_TABLES = ("sigmoid", "abs", "erf", "exp", "gelu", "hard_swish", "log", "rsqrt", "sqrt", "tanh")
_ROUNDINGS = {"half_even": 4, "upward": 1, "to_nearest": 1}
_MOST_ELEMENTS = 8000


@dataclass(frozen=True)
class Stored:
    """A tensor of rank 4, with scalar parameters."""

    value: SSAValue
    scale: np.ndarray
    zero_point: np.ndarray

    @property
    def shape(self):
        return shape_of(self.value)

    @property
    def dtype(self):
        return dtype_of(self.value)


class BuilderGraph:
    """Only axis 0 may be symbolic."""

    def __init__(self, choose):
        self.choose, self.b, self.inputs, self.outputs = choose, qnnc.Builder(), {}, []
        self.batch = choose.pick(1, 1, 2, 3)
        self.is_symbolic = choose.one_in(5)

    def case(self):
        choose = self.choose
        self.layout = choose.pick("NCHW", "NHWC")
        sizes = {"C": choose.image_channels(), "H": choose.length(), "W": choose.length()}
        sizes["N"] = "batch" if self.is_symbolic else self.batch
        x = self.fresh([sizes[letter] for letter in self.layout])
        self.earlier = [x]
        layers = {self.requantize: 2, self.conv: 9, self.dense: 3, self.matmul: 3, self.binary: 4}
        layers |= {self.transposed_conv: 1, self.pool: 3, self.function: 2, self.softmax: 1}
        layers |= {self.clamp: 2, self.move: 4, self.concatenate: 2, self.through_floats: 2}
        for _ in range(4):
            x = choose.weighted(layers)(x)
            self.earlier.append(x)
            if choose.one_in(8):
                self.outputs.append(x.value)
            if np.prod(self.concrete(x.shape)) > _MOST_ELEMENTS or not choose.one_in(3):
                break
        return Case(self.b.build(x.value, *self.outputs), self.inputs)

    def concrete(self, shape):
        return [size if is_fixed(size) and size != "batch" else self.batch for size in shape]

    def given(self, values, shape=None):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = values
        return self.b.input(name, values.shape if shape is None else shape, values.dtype)

    def fresh(self, shape, dtype=None):
        dtype = self.choose.stored_type() if dtype is None else dtype
        shape = [size if is_fixed(size) else "batch" for size in shape]
        value = self.given(self.choose.integers(self.concrete(shape), dtype), shape)
        scale = self.choose.scale(8 / 256**dtype.itemsize)
        return Stored(value, scale, self.choose.zero_point(dtype))

    def operand(self, values):
        """A constant, or now and then an input."""
        return self.given(values) if self.choose.one_in(10) else values

    def values(self, value):
        model = qnnc.compile(self.b.build(value), "reference", rewrites=False)
        return model.run(self.inputs)[0]

    def real(self, x):
        return (self.values(x.value) - x.zero_point.astype(float)) * x.scale

    def parameters(self, x, prefix, count=None, constant=False):
        """As keywords. With `count`, the scale and the zero point may each become a vector."""
        scale, zero_point = x.scale, x.zero_point
        if count and self.choose.one_in(4):
            scale = self.choose.scale(abs(float(scale)) or 1, count)
        if count and self.choose.one_in(4):
            zero_point = self.choose.zero_point(zero_point.dtype, int(zero_point), count)
        if not constant:
            scale = self.operand(scale)
        return {prefix + "scale": scale, prefix + "zero_point": self.operand(zero_point)}

    def finish(self, method, real, *operands, count=None, constant=False, **options):
        """Calls a method that takes an output's parameters, which are fitted to `real`."""
        dtype = self.choose.stored_type()
        result = Stored(None, *self.choose.calibrated(real, dtype))
        options |= self.parameters(result, "output_", count, constant)
        return replace(result, value=method(*operands, dtype=dtype, **options))

    def axis(self):
        return self.choose.pick(self.layout.index("C"), 1, 2, -1)

    def image(self, x):
        return [x.shape[self.layout.index(letter)] for letter in "CHW"]

    def requantize(self, x, axis=None):
        choose, axis = self.choose, self.axis() if axis is None else axis
        rounding, count = choose.weighted(_ROUNDINGS), x.shape[axis]
        constant = rounding != "half_even"
        options = self.parameters(x, "input_", count, constant)
        real = self.real(x)
        if choose.one_in(2):
            size = choose.pick(100, 5000, 5000, 2**31)
            bias = choose.random().integers(-size, size, count).astype(I32)
            options["bias"] = self.operand(bias if constant else bias.astype(choose.pick(I32, F32)))
        options |= {"axis": axis, "rounding": rounding, "count": count, "constant": constant}
        return self.finish(self.b.requantize, real, x.value, **options)

    def product(self, method, x, shape, axis, units, weights=None, **options):
        choose, dtype = self.choose, self.choose.weight_type()
        if weights is None:
            weights = self.operand(choose.integers(shape, dtype))
        dtype = weights.dtype if isinstance(weights, np.ndarray) else dtype_of(weights)
        zero_point = choose.zero_point(dtype, count=choose.pick(None, None, units))
        options |= {"input_zero_point": self.operand(x.zero_point)}
        sums = method(x.value, weights, weight_zero_point=self.operand(zero_point), **options)
        if choose.one_in(6):
            self.outputs.append(sums)
        scale = np.asarray(1e-3 / 256 ** (x.dtype.itemsize + dtype.itemsize - 2), F32)
        return self.requantize(Stored(sums, scale, np.zeros((), dtype_of(sums))), axis)

    def conv(self, x):
        channels, *image = self.image(x)
        kernel, strides, dilations, padding = self.choose.window(image)
        groups, units = self.choose.groups(channels)
        options = {"strides": strides, "dilations": dilations, "padding": padding, "groups": groups}
        shape, axis = (units, channels // groups, *kernel), self.layout.index("C")
        return self.product(self.b.conv2d, x, shape, axis, units, layout=self.layout, **options)

    def transposed_conv(self, x):
        choose, channels = self.choose, self.image(x)[0]
        kernel, strides = choose.pick((2, 2), (3, 3), (1, 4)), choose.pick((2, 2), (1, 1), (1, 3))
        groups, units = choose.groups(channels)
        options = {
            "strides": strides,
            "padding": [choose.below((size + 1) // 2) for size in kernel * 2],
            "output_padding": [choose.below(stride) for stride in strides],
            "groups": groups,
            "layout": self.layout,
        }
        shape, axis = (channels, units // groups, *kernel), self.layout.index("C")
        return self.product(self.b.conv2d_transpose, x, shape, axis, units, **options)

    def dense(self, x):
        if self.choose.one_in(2):
            x = replace(x, value=self.b.reshape(x.value, (-1, 1, 1, int(np.prod(x.shape[1:])))))
        units = self.choose.channels()
        return self.product(self.b.dense, x, (units, x.shape[-1]), -1, units)

    def matmul(self, x):
        choose, is_transposed = self.choose, self.choose.one_in(2)
        units = choose.channels()
        matrix = (units, x.shape[-1]) if is_transposed else (x.shape[-1], units)
        batch = choose.pick(x.shape[:2], x.shape[1:2], (1, 1), ())
        weights = self.fresh((*batch, *matrix)).value
        method = self.b.batch_matmul
        return self.product(method, x, None, -1, units, weights, transpose_rhs=is_transposed)

    def partner(self, x):
        """An earlier tensor of the same shape, or a new one."""
        alike = [each for each in self.earlier if each.shape == x.shape and each is not x]
        return self.choose.pick(*alike) if alike else self.fresh(x.shape)

    def binary(self, x):
        choose, axis = self.choose, self.axis()
        if choose.one_in(3):
            other = self.fresh([choose.pick(size, 1) for size in x.shape][choose.below(4) :])
        else:
            other = self.partner(x)
        lhs, rhs = choose.pick((x, other), (other, x))
        name, function = choose.pick(
            ("add", np.add), ("subtract", np.subtract), ("mul", np.multiply)
        )
        rounding, count = choose.weighted(_ROUNDINGS), x.shape[axis]
        constant = rounding != "half_even"
        options = {"axis": axis, "count": count, "constant": constant}
        if constant:
            options["rounding" if name == "mul" else "operand_rounding"] = rounding
        options |= self.parameters(lhs, "lhs_", count, constant)
        options |= self.parameters(rhs, "rhs_", count, constant)
        real = function(self.real(lhs), self.real(rhs))
        return self.finish(getattr(self.b, name), real, lhs.value, rhs.value, **options)

    def pool(self, x):
        channels, *image = self.image(x)
        kernel, strides, _, padding = self.choose.window(image)
        kernel, padding = self.choose.pick((kernel, padding), (kernel, padding), (image, 0))
        options = {"strides": strides, "padding": padding, "layout": self.layout}
        options["ceil_mode"] = self.choose.one_in(3)
        if self.choose.one_in(2):
            return replace(x, value=self.b.max_pool2d(x.value, kernel, **options))
        options |= self.parameters(x, "input_", channels)
        options |= {"count_padding": self.choose.one_in(2), "count": channels}
        return self.finish(self.b.avg_pool2d, self.real(x), x.value, kernel, **options)

    def function(self, x):
        """The parameters are constants: with others, a table op is only promised to one step."""
        name = self.choose.pick("leaky_relu", "leaky_relu", *_TABLES)
        alpha = [self.choose.pick(0.1, 0.5, -2.0)] if name == "leaky_relu" else []
        dtype = self.choose.stored_type()
        scale, zero_point = self.choose.calibrated(F32.type([-2, 4]), dtype)
        options = {"input_scale": x.scale, "input_zero_point": x.zero_point, "dtype": dtype}
        options |= {"output_scale": scale, "output_zero_point": zero_point}
        return Stored(getattr(self.b, name)(x.value, *alpha, **options), scale, zero_point)

    def softmax(self, x):
        options = {"input_scale": abs(x.scale) or 1.0, "input_zero_point": x.zero_point}
        return self.finish(self.b.softmax, F32.type([1]), x.value, axis=self.axis(), **options)

    def clamp(self, x):
        if self.choose.one_in(2):
            return replace(x, value=self.b.relu(x.value, self.operand(x.zero_point)))
        axis = self.axis()
        shape = self.choose.pick((), (x.shape[axis],))
        low, high = np.sort(self.choose.integers((2, *shape), x.dtype), axis=0)
        return replace(x, value=self.b.clip(x.value, low, high, axis=axis))

    def move(self, x):
        choose, b, axis = self.choose, self.b, self.axis()
        size = x.shape[axis]
        match choose.pick("transpose", "reshape", "slice", "pad", "gather"):
            case "transpose":
                value = b.transpose(x.value, [0, *(1 + choose.random().permutation(3))])
            case "reshape":
                value = b.reshape(x.value, [-1, *choose.random().permutation(x.shape[1:]).tolist()])
            case "slice":
                start, step = choose.below(size), choose.pick(1, 2, -1, -3)
                value = b.slice(x.value, [start], [step * 9999], axes=[axis], steps=step)
            case "pad":
                widths = np.zeros((4, 2), int)
                for each in choose.pick([axis], map(self.layout.index, "HW")):
                    widths[each] = choose.below(3), choose.below(3)
                value = b.pad(x.value, widths, choose.pick(x.zero_point, 7))
            case _:
                indices = choose.random().integers(-size, size, choose.length())
                value = b.gather(x.value, self.operand(indices), axis=axis)
        return replace(x, value=value)

    def concatenate(self, x):
        axis, shape = self.axis(), list(x.shape)
        shape[axis] = self.choose.length()
        parts = [x, self.partner(x) if self.choose.one_in(2) else self.fresh(shape)]
        parts = self.choose.pick(parts, parts[::-1], [*parts, x])
        options = {
            "input_scales": [each.scale for each in parts],
            "input_zero_points": [each.zero_point for each in parts],
            "rounding": self.choose.weighted(_ROUNDINGS),
        }
        values = [each.value for each in parts]
        if self.choose.one_in(2):
            return self.finish(
                self.b.concatenate, self.real(x), values, axis, constant=True, **options
            )
        options |= {"output_scale": x.scale, "output_zero_point": x.zero_point, "dtype": x.dtype}
        return replace(x, value=self.b.concatenate(values, axis, **options))

    def through_floats(self, x):
        """Dequantizes, or starts again from a float input, and quantizes in one of four ways."""
        choose, b, axis = self.choose, self.b, self.axis()
        if choose.one_in(2):
            self.outputs.append(x.value)
            shape = [size if is_fixed(size) else "batch" for size in x.shape]
            real = self.given(choose.float_inputs(self.concrete(shape)), shape)
        else:
            real = b.dequantize(x.value, axis=axis, **self.parameters(x, "", x.shape[axis]))
        dtype = choose.stored_type()
        result = Stored(None, *choose.calibrated(self.values(real), dtype))
        options = self.parameters(result, "", x.shape[axis])
        match choose.pick("plain", "plain", "dynamic", "simulated", "blocks"):
            case "dynamic":
                value, *parameters = b.dynamic_quantize(real)
                self.outputs += parameters
                return Stored(value, np.asarray(0.03, F32), np.asarray(128, U8))
            case "simulated":
                code = self.operand(np.asarray(choose.below(4), I32))
                real = b.simulated_quantize(real, code, result.scale, 3)
                real = b.simulated_dequantize(real, code, result.scale, 3)
            case "blocks" if is_fixed(*x.shape):
                size, shape = choose.pick(2, 3, 16), list(x.shape)
                shape[axis] = -(-shape[axis] // size)
                scales = choose.scale(0.03, int(np.prod(shape))).reshape(shape)
                blocks = {"axis": axis, "block_size": size}
                stored = b.quantize(real, scales, choose.integers(shape, I16), dtype=I16, **blocks)
                real = b.dequantize(stored, scales, choose.integers(shape, I16), **blocks)
        return replace(result, value=b.quantize(real, axis=axis, dtype=dtype, **options))
