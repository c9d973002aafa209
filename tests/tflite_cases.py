"""Random models of one TFLite op each, and the interpreter whose results they must have.

A case is `write(writer, draw, dtype)`, which returns the outputs.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from ai_edge_litert.schema_py_generated import (
    DimensionMetadataT,
    Int32VectorT,
    SparsityParametersT,
    TensorType,
    Uint8VectorT,
)
from flatbuffers import flexbuffers
from support import random_array
from tflite_writer import Writer

NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)
FLOAT, I8, U8, I16, I32 = "float32", "int8", "uint8", "int16", "int32"
QUANTIZED = I8, U8, I16
_SHAPED_BY_HAND = "lstm", "cumulative_sum", "svdf", "mediapipe", "transposed_convolution_to"
"""LiteRT refuses some of these, so it cannot work out their shapes."""


class Case(NamedTuple):
    write: object
    dtype: str
    oracle: str
    """"micro", or LiteRT's kernels."""


CASES: dict[str, Case] = {}


def case(*dtypes, litert=(), kernels="BUILTIN_REF", each=(None,)):
    """Micro judges int8 and int16, but for those in `litert`. `each` has the last argument."""

    def register(write):
        for dtype, variant in product(dtypes, each):
            name = "-".join(filter(None, (write.__name__, variant, dtype)))
            oracle = "micro" if dtype in (I8, I16) and dtype not in litert else kernels
            bound = write if variant is None else lambda *given, last=variant: write(*given, last)
            CASES[name] = Case(bound, dtype, oracle)
        return write

    return register


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.has_ties = seed % 3 == 1
        """Scales that are powers of 2 make many results fall halfway."""
        self.inputs = {}
        """Arrays for the inputs that cannot take just any value, by tensor."""

    def integer(self, low, high):
        return int(self.random.integers(low, high, endpoint=True))

    def integers(self, count, low, high):
        return [self.integer(low, high) for _ in range(count)]

    def choice(self, *options):
        return options[self.integer(0, len(options) - 1)]

    def flag(self):
        return self.choice(False, True)

    def scale(self, around, size=None):
        scale = around * 2 ** self.random.uniform(-1, 1, size)
        return np.float32(2 ** np.round(np.log2(scale)) if self.has_ties else scale)

    def quantization(self, dtype, reach=4):
        """For values of about that magnitude."""
        if dtype not in QUANTIZED:
            return None
        limits = np.iinfo(dtype)
        inside = self.integer(limits.min, limits.max)
        zero_point = self.choice(limits.min, inside, inside, limits.min + 128)
        return self.scale(reach / 2 ** (limits.bits - 1)), 0 if dtype == I16 else zero_point

    def array(self, shape, dtype):
        """The ends of an integer type are common."""
        if dtype == "bool":
            return self.random.random(shape) < 0.5
        if np.dtype(dtype).kind == "i" and np.dtype(dtype).itemsize > 2:
            return self.random.integers(-50, 50, shape).astype(dtype)
        array = random_array(self.random, shape, dtype)
        if array.dtype.kind == "f":
            return array
        ends = self.random.choice([np.iinfo(dtype).min, np.iinfo(dtype).max], shape)
        return np.where(self.random.random(shape) < 0.05, ends, array).astype(dtype)

    def activation(self):
        return {"fusedActivationFunction": self.choice(NONE, NONE, RELU, RELU_N1_TO_1, RELU6)}

    def window(self):
        strides = dict(zip(("strideH", "strideW"), self.integers(2, 1, 3), strict=True))
        return {"padding": self.integer(0, 1), **strides, **self.activation()}


def written(name, seed):
    """The model, and the inputs of two runs."""
    (write, dtype, _), writer, draw = CASES[name], Writer(), Draw(seed)
    outputs = np.atleast_1d(write(writer, draw, dtype)).tolist()
    data = writer.finish(*outputs, infers_shapes=not name.startswith(_SHAPED_BY_HAND))
    types = {code: each.lower() for each, code in vars(TensorType).items()}

    def input(index):
        tensor = writer.graph.tensors[index]
        return draw.inputs.get(index, draw.array(tuple(tensor.shape), types[tensor.type]))

    return data, [[np.asarray(input(index)) for index in writer.graph.inputs] for _ in range(2)]


def given(m, draw, dtype, shape, reach=4):
    quantization = draw.quantization(dtype, reach)
    return m.input(shape, dtype, quantization), quantization


def every_value(m, draw, dtype, reach=4, lowest=None):
    """From `lowest` steps above the zero point on, if that is given."""
    if dtype not in QUANTIZED:
        x, values = m.input([4096], dtype), draw.array(4096, dtype) * 3
        draw.inputs[x] = values if lowest is None else abs(values) + np.float32(1e-3)
        return x, None
    x, (scale, zero_point) = given(m, draw, dtype, [256 ** np.dtype(dtype).itemsize], reach)
    values = np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
    values = values if lowest is None else np.maximum(values, zero_point + lowest)
    draw.inputs[x] = values.astype(dtype)
    return x, (scale, zero_point)


def weights_and_bias(m, draw, dtype, source, shape, axis, is_per_channel, bias_type=None):
    """Their products with an input of magnitude 4 are of that order too."""
    channels, depth = shape[axis], np.prod(shape) // shape[axis]
    if dtype == FLOAT and not is_per_channel:
        weights = draw.array(shape, FLOAT) / np.float32(depth**0.5)
        return m.constant(weights), m.constant(draw.array(channels, FLOAT))
    scales = draw.scale(1 / 100 / depth**0.5, channels if is_per_channel is True else None)
    zero_point = draw.integer(100, 160) if dtype == U8 else 0
    stored = draw.array(shape, U8) if dtype == U8 else np.maximum(draw.array(shape, I8), -127)
    weights = m.constant(stored, (scales, zero_point), axis)
    if dtype == FLOAT:
        return weights, m.constant(draw.array(channels, FLOAT))
    steps = source[0] * scales
    bias = draw.random.standard_normal(channels) / steps
    return weights, m.constant(
        bias.astype(bias_type or ("int64" if dtype == I16 else I32)), (steps, 0)
    )


def _convolution(m, draw, dtype, name, is_per_channel):
    channels, kernel = draw.choice(1, 3, 16, 20), draw.integers(2, 1, 3)
    x, source = given(m, draw, dtype, [draw.integer(1, 2), *draw.integers(2, 9, 20), channels])
    options = {**draw.window(), "dilationHFactor": draw.integer(1, 2), "dilationWFactor": 1}
    if name == "CONV_2D":
        shape, axis = [draw.choice(5, 32), *kernel, channels], 0
    else:
        options["depthMultiplier"] = draw.integer(1, 2)
        shape, axis = [1, *kernel, channels * options["depthMultiplier"]], 3
    bias_type = I32 if name == "CONV_2D" and draw.flag() else None
    operands = weights_and_bias(m, draw, dtype, source, shape, axis, is_per_channel, bias_type)
    return m.op(name, [x, *operands], (dtype, draw.quantization(dtype)), **options)


@case(FLOAT, *QUANTIZED, each=["CONV_2D", "DEPTHWISE_CONV_2D"])
def convolution(m, draw, dtype, name):
    return _convolution(m, draw, dtype, name, dtype in (I8, I16))


@case(FLOAT, each=["CONV_2D", "DEPTHWISE_CONV_2D"])
def dynamic_range(m, draw, dtype, name):
    return _convolution(m, draw, dtype, name, name != "CONV_2D" or draw.choice(True, "one"))


@case(FLOAT, I8)
def grouped_convolution(m, draw, dtype):
    x, source = given(m, draw, dtype, [1, 9, 8, 12])
    operands = weights_and_bias(m, draw, dtype, source, [18, 3, 2, 4], 0, dtype == I8)
    return m.op("CONV_2D", [x, *operands], (dtype, draw.quantization(dtype)), **draw.window())


@case(FLOAT, *QUANTIZED)
def transposed_convolution(m, draw, dtype):
    options, kernel = draw.window(), draw.integers(2, 1, 4)
    options["fusedActivationFunction"] = draw.choice(NONE, RELU)
    strides, wanted = np.array([options["strideH"], options["strideW"]]), draw.integers(2, 6, 13)
    sizes = (np.array(wanted) + strides - (kernel if options["padding"] else 1)) // strides
    x, source = given(m, draw, dtype, [1, *sizes.tolist(), 6])
    shape = [9, *kernel, 6]
    weights, bias = weights_and_bias(m, draw, dtype, source, shape, 0, dtype in (I8, I16))
    inputs = [[1, *wanted, 9], weights, x, bias]
    return m.op("TRANSPOSE_CONV", inputs, (dtype, draw.quantization(dtype)), **options)


@case(I8)
def transposed_convolution_to_a_given_shape(m, draw, dtype):
    (x, source), shape = given(m, draw, dtype, [1, 3, 4, 6]), m.input([4], I32)
    draw.inputs[shape] = np.int32([1, 6, 7, 9])
    weights, bias = weights_and_bias(m, draw, dtype, source, [9, 3, 3, 6], 0, True)
    result = m.tensor([1, 6, 7, 9], dtype, draw.quantization(dtype))
    return m.op("TRANSPOSE_CONV", [shape, weights, x, bias], result, strideH=2, strideW=2)


def _fully_connected(m, draw, dtype, is_per_channel, **options):
    depth, keeps = draw.choice(1, 7, 40), draw.flag()
    x, source = given(m, draw, dtype, [2, 200, depth])
    bias_type = draw.choice(I32, None)
    weights, bias = weights_and_bias(
        m, draw, dtype, source, [96, depth], 0, is_per_channel, bias_type
    )
    inputs, to = [x, weights, draw.choice(bias, bias, -1)], (dtype, draw.quantization(dtype))
    return m.op("FULLY_CONNECTED", inputs, to, keepNumDims=keeps, **draw.activation(), **options)


@case(FLOAT, *QUANTIZED)
def fully_connected(m, draw, dtype):
    return _fully_connected(m, draw, dtype, dtype in (I8, I16) and draw.flag())


@case(FLOAT)
def dynamic_range_fully_connected(m, draw, dtype):
    is_asymmetric = draw.flag()
    form = draw.choice("one", True) if is_asymmetric else "one"
    return _fully_connected(m, draw, dtype, form, asymmetricQuantizeInputs=is_asymmetric)


@case(I8)
def weights_of_4_bits(m, draw, dtype):
    x, _ = given(m, draw, dtype, [30, 8])
    weights = m.constant(draw.array(24, U8), (draw.scale(0.05), 0), shape=[6, 8], dtype="int4")
    return m.op("FULLY_CONNECTED", [x, weights, -1], (dtype, draw.quantization(dtype)))


@case(FLOAT, I8, I16)
def batch_matmul(m, draw, dtype):
    adjoints = draw.flag(), draw.flag()
    shapes = [40, 9][:: -1 if adjoints[0] else 1], [9, 50][:: -1 if adjoints[1] else 1]
    (lhs, _), (rhs, _) = (
        given(m, draw, dtype, [n, 3, *each]) for n, each in zip((2, 1), shapes, strict=True)
    )
    to = dtype, draw.quantization(dtype, 60)
    return m.op("BATCH_MATMUL", [lhs, rhs], to, adjX=adjoints[0], adjY=adjoints[1])


@case(FLOAT, *QUANTIZED, each=["AVERAGE_POOL_2D", "MAX_POOL_2D"])
@case(FLOAT, each=["L2_POOL_2D"])
def pool(m, draw, dtype, name):
    x, source = given(m, draw, dtype, [2, *draw.integers(2, 5, 12), 9])
    kernel = {"filterHeight": draw.integer(1, 5), "filterWidth": draw.integer(1, 4)}
    return m.op(name, [x], (dtype, source), **kernel, **draw.window())


def _pair(m, draw, dtype):
    """For bytes, every pair of values."""
    (lhs, _), (rhs, source) = (given(m, draw, dtype, shape) for shape in ([256, 1], [256]))
    if dtype in (I8, U8):
        values = np.arange(256).astype(dtype)
        draw.inputs |= {lhs: values[:, None], rhs: values}
    return lhs, rhs, source


@case(FLOAT, I32, *QUANTIZED, each=["ADD", "SUB", "MUL"])
def arithmetic(m, draw, dtype, name):
    *operands, _ = _pair(m, draw, dtype)
    options = draw.activation() | ({} if name == "MUL" else {"potScaleInt16": False})
    return m.op(name, operands, (dtype, draw.quantization(dtype, 8)), **options)


@case(FLOAT, I32, I8, U8, litert=[I8])
def divide(m, draw, dtype):
    """Where TFLite would shift by more than 31 bits, its result is undefined."""
    lhs, source = given(m, draw, dtype, [256, 1])
    rhs, divisor = given(m, draw, dtype, [256])
    values = draw.array(256, dtype)
    draw.inputs[rhs] = np.where(values == (divisor[1] if divisor else 0), values + 1, values)
    if source:
        values = draw.array((256, 1), dtype)
        draw.inputs[lhs] = np.where(abs(values.astype(int) - source[1]) < 32, values + 64, values)
    return m.op("DIV", [lhs, rhs], (dtype, draw.quantization(dtype, 2)))


@case(FLOAT, I32, I8, I16)
def squared_difference(m, draw, dtype):
    *operands, _ = _pair(m, draw, dtype)
    return m.op("SQUARED_DIFFERENCE", operands, (dtype, draw.quantization(dtype, 40)))


@case(FLOAT, I8, U8)
def prelu(m, draw, dtype):
    x, _ = given(m, draw, dtype, [1, 16, 16, 64])
    slopes = m.constant(draw.array((1, 1, 64), dtype), draw.quantization(dtype, 0.5))
    return m.op("PRELU", [x, slopes], (dtype, draw.quantization(dtype)))


@case(FLOAT, I8, each=["MAXIMUM", "MINIMUM"])
def extreme(m, draw, dtype, name):
    lhs, source = given(m, draw, dtype, [5, 7])
    return m.op(name, [lhs, m.input([7], dtype, source)], (dtype, source))


@case(I32, I8, each=["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"])
def compare(m, draw, dtype, name):
    return m.op(name, _pair(m, draw, dtype)[:2], ("bool",))


@case(FLOAT, I32, each=["FLOOR_DIV", "FLOOR_MOD"])
def floored(m, draw, dtype, name):
    return m.op(name, [m.input([50, 1], dtype), np.array([-7, -1, 2, 5], dtype)], (dtype,))


@case(FLOAT)
def logic_and_choice(m, draw, dtype):
    a, b, x = m.input([4], "bool"), m.input([3, 4], "bool"), m.input([4, 4], dtype)
    both, either = (m.op(name, [a, b], ("bool",)) for name in ("LOGICAL_AND", "LOGICAL_OR"))
    power = m.op("POW", [np.float32(1.5), x], (dtype,))
    return [
        m.op("LOGICAL_NOT", [both], ("bool",)),
        *(m.op(name, [either, [0]], ("bool",)) for name in ("REDUCE_ANY", "REDUCE_ALL")),
        *(m.op(name, [a, x, power], (dtype,)) for name in ("SELECT", "SELECT_V2")),
        m.op("ADD_N", [x, power, x], (dtype,)),
        *(m.op("CAST", [each], (I32,)) for each in (a, power)),
        m.op("FAKE_QUANT", [x], (dtype,), min=-1.1, max=2, numBits=4),
    ]


@case(FLOAT, each=["NEG", "SIGN", "SQUARE", "CEIL", "FLOOR", "ROUND", "SIN", "COS"])
@case(FLOAT, I8, I16, each=["ABS", "RELU"])
@case(FLOAT, I8, U8, litert=[I8], each=["RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"])
@case(U8, each=["RELU"])
@case(FLOAT, I8, U8, each=["HARD_SWISH"])
@case(FLOAT, I8, each=["ELU"])
@case(FLOAT, I8, I16, litert=[I8, I16], kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES", each=["EXP"])
def function(m, draw, dtype, name):
    x, _ = every_value(m, draw, dtype, draw.choice(2, 8, 30) if name == "HARD_SWISH" else 4)
    return m.op(name, [x], (dtype, draw.quantization(dtype, 6)))


@case(FLOAT, I8, I16, litert=[I8, I16], each=["SQRT", "LOG"])
@case(FLOAT, I8, I16, litert=[I16], each=["RSQRT"])
def function_of_positives(m, draw, dtype, name):
    x, _ = every_value(m, draw, dtype, lowest=0)
    return m.op(name, [x], (dtype, draw.quantization(dtype)))


@case(FLOAT, *QUANTIZED)
def leaky_relu(m, draw, dtype):
    x, _ = every_value(m, draw, dtype)
    return m.op("LEAKY_RELU", [x], (dtype, draw.quantization(dtype)), alpha=draw.scale(0.2))


@case(FLOAT, I8, U8, litert=[I8])
def gelu(m, draw, dtype):
    x, _ = every_value(m, draw, dtype)
    return m.op("GELU", [x], (dtype, draw.quantization(dtype)), approximate=draw.flag())


@case(FLOAT, *QUANTIZED, each=["LOGISTIC", "TANH"])
def sigmoid(m, draw, dtype, name):
    x, _ = every_value(m, draw, dtype, draw.choice(1, 8, 16, 40))
    if name == "TANH":
        to = {I8: (2**-7, 0), U8: (2**-7, 128), I16: (2**-15, 0)}
    else:
        to = {I8: (2**-8, -128), U8: (2**-8, 0), I16: (2**-15, 0)}
    return m.op(name, [x], (dtype, to.get(dtype)))


@case(FLOAT, *QUANTIZED)
def softmax(m, draw, dtype):
    x, _ = given(m, draw, dtype, [300, draw.choice(1, 2, 10, 300)], draw.choice(1, 8, 60))
    to = {I8: (2**-8, -128), U8: (2**-8, 0), I16: (2**-15, 0)}.get(dtype)
    if dtype == I8 and draw.flag():
        dtype, to = I16, (2**-16, -(2**15))
    return m.op("SOFTMAX", [x], (dtype, to), beta=draw.choice(1, 1, 0.7))


@case(FLOAT, I8, U8)
def log_softmax(m, draw, dtype):
    x, _ = given(m, draw, dtype, [300, draw.choice(1, 2, 10, 300)], draw.choice(1, 8, 60))
    return m.op("LOG_SOFTMAX", [x], (dtype, {I8: (2**-4, 127), U8: (2**-4, 255)}.get(dtype)))


@case(FLOAT, I8, U8)
def l2_normalization(m, draw, dtype):
    x, _ = given(m, draw, dtype, [300, draw.choice(1, 2, 10, 300)])
    return m.op("L2_NORMALIZATION", [x], (dtype, {I8: (2**-7, 0), U8: (2**-7, 128)}.get(dtype)))


@case(FLOAT, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES")
def local_response_normalization(m, draw, dtype):
    options = {"radius": draw.integer(0, 3), "bias": 2, "alpha": 0.3, "beta": 0.75}
    return m.op("LOCAL_RESPONSE_NORMALIZATION", [m.input([1, 3, 2, 9], dtype)], (dtype,), **options)


@case(FLOAT, *QUANTIZED, I32, each=["MEAN", "SUM"])
@case(FLOAT, I8, each=["REDUCE_MAX", "REDUCE_MIN"])
@case(FLOAT, each=["REDUCE_PROD"])
def reduction(m, draw, dtype, name):
    x, source = given(m, draw, dtype, [4, *draw.integers(2, 1, 7), 33])
    to = {"MEAN": draw.quantization(dtype), "SUM": draw.quantization(dtype, 50)}.get(name, source)
    axes = draw.choice([1, 2], [-1], [0, 2, 2], [1])
    return m.op(name, [x, axes], (dtype, to), keepDims=draw.flag())


@case(FLOAT, I8, U8, each=["ARG_MAX", "ARG_MIN"])
def arg_extreme(m, draw, dtype, name):
    x, _ = given(m, draw, dtype, [3, 40, 21])
    return m.op(name, [x, [draw.integer(0, 2)]], (I32,), outputType=2)


@case(FLOAT, I8)
def cumulative_sum(m, draw, dtype):
    x, _ = given(m, draw, dtype, [3, 5, 7])
    to = m.tensor([3, 5, 7], dtype, draw.quantization(dtype, 20))
    axis = np.int32(draw.integer(-1, 1))
    return m.op("CUMSUM", [x, axis], to, exclusive=draw.flag(), reverse=draw.flag())


@case(FLOAT, U8)
def top_k(m, draw, dtype):
    x, source = given(m, draw, dtype, [3, 300])
    return m.op("TOPK_V2", [x, np.int32(draw.integer(1, 30))], (dtype, source), (I32,))


@case(*QUANTIZED)
def quantize(m, draw, dtype):
    x, (scale, zero_point) = m.input([4096], FLOAT), draw.quantization(dtype)
    halves = np.arange(-1024, 1024, dtype=np.float32) * (scale / 2)
    draw.inputs[x] = np.concatenate([halves, np.nextafter(halves, np.float32(0))])
    return m.op("QUANTIZE", [x], (dtype, (scale, zero_point)))


@case(*QUANTIZED)
def dequantize(m, draw, dtype):
    return m.op("DEQUANTIZE", [every_value(m, draw, dtype)[0]], (FLOAT,))


@case(I8, each=[I8, U8, I16])
@case(U8, each=[I8, U8])
@case(I16, each=[I8, I16])
def requantize_to(m, draw, dtype, to):
    return m.op("QUANTIZE", [every_value(m, draw, dtype)[0]], (to, draw.quantization(to)))


@case(FLOAT)
def dequantized_weights(m, draw, dtype):
    halves = draw.array((4, 6), "float16")
    stored = m.constant(draw.array((4, 6), I8), (draw.scale(0.01, 6), 0), 1)
    x = m.input([4, 6], dtype)
    return [m.op("MUL", [x, m.op("DEQUANTIZE", [n], (dtype,))], (dtype,)) for n in (halves, stored)]


@case(FLOAT, *QUANTIZED, litert=[I16], each=["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
def resize(m, draw, dtype, name):
    sizes = draw.integers(2, 1, 9)
    x, source = given(m, draw, dtype, [2, *sizes, draw.choice(1, 21)])
    counts = [draw.choice(draw.integer(1, 30), size * 2, size * 4 - 3) for size in sizes]
    modes = ["alignCorners", "halfPixelCenters"]
    options = {draw.choice(*modes): draw.choice(True, True, False)}
    return m.op(name, [x, counts], (dtype, source), **options)


@case(FLOAT, I8, U8)
def concatenate(m, draw, dtype):
    axis, to = draw.integer(-3, 2), draw.quantization(dtype)
    sources = [to, draw.quantization(dtype) if dtype == U8 else to]
    inputs = [m.input([4, 9, 30], dtype, each) for each in sources]
    return m.op("CONCATENATION", inputs, (dtype, to), axis=axis)


@case(FLOAT, I8, litert=[I8])
def strided_slice(m, draw, dtype):
    (x, source), count = given(m, draw, dtype, [6, 7, 8, 9]), draw.integer(2, 4)
    steps = [draw.choice(1, 1, 2, -1, -3) for _ in range(count)]
    ends = [(draw.choice(0, 1, -5), draw.choice(5, -1, 99))[:: np.sign(step)] for step in steps]
    special, place = draw.choice("shrinkAxis", "newAxis", "ellipsis"), draw.integer(0, count - 1)
    steps[place], ends[place] = 1, (draw.integer(-3, 3), 0)
    masks = {f"{name}Mask": draw.integer(0, 15) & ~(1 << place) for name in ("begin", "end")}
    inputs = [x, *np.int32(ends).T.copy(), steps]
    return m.op("STRIDED_SLICE", inputs, (dtype, source), **masks, **{f"{special}Mask": 1 << place})


@case(FLOAT, I8, litert=[I8])
def movement(m, draw, dtype):
    x, source = given(m, draw, dtype, [1, 4, 6, 8])
    to, widths = (dtype, source), [[0, 0], *np.reshape(draw.integers(6, 0, 3), (3, 2)).tolist()]
    blocks = m.op("SPACE_TO_BATCH_ND", [x, [2, 3], [[1, 1], [0, 3]]], to)
    filler = m.constant(draw.array((), dtype), source)
    return [
        m.op("RESHAPE", [x, [2, -1, 3]], to),
        m.op("RESHAPE", [x], to, newShape=[-1]),
        m.op("SQUEEZE", [x], to, squeezeDims=draw.choice([], [0], [-4])),
        m.op("EXPAND_DIMS", [x, np.int32(draw.integer(-5, 4))], to),
        m.op("TRANSPOSE", [x, draw.random.permutation(4).tolist()], to),
        m.op("PAD", [x, widths], to),
        m.op("PADV2", [x, widths, filler], to),
        *(m.op("MIRROR_PAD", [x, widths], to, mode=mode) for mode in range(2)),
        m.op("TILE", [x, draw.integers(4, 1, 2)], to),
        m.op("BROADCAST_TO", [x, [2, 3, 4, 6, 8]], to),
        m.op("REVERSE_V2", [x, [draw.integer(1, 3)]], to),
        m.op("SLICE", [x, [0, 1, 2, 3], [1, 2, -1, 4]], to),
        *(m.op(name, [x], to, blockSize=2) for name in ("SPACE_TO_DEPTH", "DEPTH_TO_SPACE")),
        blocks,
        m.op("BATCH_TO_SPACE_ND", [blocks, [3, 2], [[2, 0], [1, 1]]], to),
        m.op("PACK", [x, x], to, valuesCount=2, axis=draw.integer(-5, 4)),
        *m.op("UNPACK", [x], *[to] * 4, num=4, axis=-3),
        *m.op("SPLIT", [np.int32(2), x], to, to, numSplits=2),
        *m.op("SPLIT_V", [x, [1, -1, 2], np.int32(-1)], to, to, to, numSplits=3),
    ]


@case(FLOAT)
def indexing(m, draw, dtype):
    x, rows, to = m.input([3, 5, 6], dtype), m.input([3, 2], I32), (dtype,)
    draw.inputs[rows] = np.int32(draw.random.integers(0, 3, (3, 2)))
    flat, starts = m.op("RESHAPE", [rows, [6]], (I32,)), m.input([3], I32)
    table = m.constant(draw.array((3, 4), I8), (draw.scale(0.1, draw.choice(1, 3)), 0))
    update = draw.array((draw.integer(1, 3), 2, draw.choice(3, 6)), dtype)
    return [
        m.op("GATHER", [x, rows], to, axis=draw.integer(-1, 1)),
        m.op("GATHER", [x, rows], to, axis=draw.integer(1, 2), batchDims=1),
        m.op("GATHER_ND", [x, rows], to),
        *(m.op("EMBEDDING_LOOKUP", [flat, each], to) for each in (x, table)),
        m.op("ONE_HOT", [rows, np.int32(2), *np.float32([5, -1])], to, axis=draw.integer(-1, 1)),
        m.op("SCATTER_ND", [rows, draw.array((3, 4), dtype), [3, 3, 4]], to),
        m.op("DYNAMIC_UPDATE_SLICE", [x, update, starts], to),
    ]


@case(FLOAT)
def from_sizes(m, draw, dtype):
    x = m.input(draw.integers(2, 1, 4), dtype)
    shape, rank = (m.op(name, [x], (I32,)) for name in ("SHAPE", "RANK"))
    m.graph.operators[0].builtinOptions.outType = 2
    return [
        m.op("FILL", [shape, np.float32(1.5)], (dtype,)),
        m.op("ZEROS_LIKE", [x], (dtype,)),
        m.op("BROADCAST_ARGS", [shape, [5, 1, 1]], (I32,)),
        m.op("RANGE", [np.int32(draw.integer(7, 12)), rank, np.int32(-3)], (I32,)),
        m.op("RANGE", [*np.float32([0.5, 3, 0.75])], (dtype,)),
    ]


@case(FLOAT, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES")
def spectrum(m, draw, dtype):
    rows = draw.choice(1, 4)
    x = m.input([3, rows, draw.choice(12, 16, 20)], dtype)
    whole = m.op("RFFT2D", [x, [rows, 16]], ("complex64",))
    flat = m.op("RESHAPE", [whole, [3, -1]], ("complex64",))
    return [m.op(name, [flat], (dtype,)) for name in ("REAL", "IMAG", "COMPLEX_ABS")]


def _lstm(m, draw, dtype, weights_form=False, extras=()):
    batch, steps, features, cells = draw.integer(1, 3), draw.integer(1, 6), 7, 12
    is_time_major, units = draw.flag(), 5 if "projection" in extras else cells
    shape = [steps, batch, features] if is_time_major else [batch, steps, features]
    (x, source), state = given(m, draw, dtype, shape), draw.quantization(dtype, 1)
    gates = [
        weights_and_bias(m, draw, dtype, source, [cells, depth], 0, weights_form)
        for depth in (features, units)
        for _ in range(4)
    ]

    def optional(name, *shapes):
        return [m.constant(draw.array(each, FLOAT)) if name in extras else -1 for each in shapes]

    cell = (dtype, None) if dtype == FLOAT else (I16, (2.0 ** draw.integer(-14, -11), 0))
    inputs = [
        x,
        *(weights for weights, _ in gates),
        *optional("peepholes", *[cells] * 3),
        *(bias for _, bias in gates[:4]),
        *optional("projection", (units, cells), units),
        m.tensor([batch, units], dtype, state, isVariable=True),
        m.tensor([batch, cells], *cell, isVariable=True),
        *optional("norms", *[cells] * 4),
    ]
    for index in (1, 5, 9, 12, 20) if "coupling" in extras else ():
        inputs[index] = -1
    options = {"timeMajor": is_time_major, "cellClip": draw.choice(0, 0.5, 10), "projClip": 1.5}
    options |= {"fusedActivationFunction": TANH, "asymmetricQuantizeInputs": draw.flag()}
    result = m.tensor([*shape[:2], units], dtype, state)
    return m.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, result, **options)


@case(FLOAT, I8, I16)
def lstm(m, draw, dtype):
    return _lstm(m, draw, dtype)


@case(FLOAT)
def dynamic_range_lstm(m, draw, dtype):
    return _lstm(m, draw, dtype, "one")


@case(FLOAT, each=["peepholes projection", "peepholes norms coupling"])
def lstm_with(m, draw, dtype, extras):
    return _lstm(m, draw, dtype, extras=extras.split())


@case(FLOAT, each=["RNN", "UNIDIRECTIONAL_SEQUENCE_RNN"])
def rnn(m, draw, dtype, name):
    options = {} if name == "RNN" else {"timeMajor": draw.flag()}
    options["fusedActivationFunction"], form = draw.choice(TANH, RELU), draw.choice(False, "one")
    shape = [2] if name == "RNN" else [4, 2] if options["timeMajor"] else [2, 4]
    (weights, bias), (recurrent, _) = (
        weights_and_bias(m, draw, dtype, None, [12, depth], 0, form) for depth in (7, 12)
    )
    x, state = m.input([*shape, 7], dtype), m.tensor([2, 12], dtype, isVariable=True)
    return m.op(name, [x, weights, recurrent, bias, state], (dtype,), **options)


@case(FLOAT, each=["V4", "V5"])
def suppression(m, draw, dtype, version):
    inputs = [m.input([60, 4], dtype), m.input([60], dtype), np.int32(draw.choice(5, 100))]
    inputs += [*np.float32([0.3, -0.5, 0][: 2 + (version == "V5")])]
    outputs = [(I32,), *[(dtype,)] * (version == "V5"), (I32,)]
    return m.op(f"NON_MAX_SUPPRESSION_{version}", inputs, *outputs)


@case("bool")
def where(m, draw, dtype):
    return m.op("WHERE", [m.input(draw.integers(draw.integer(1, 3), 1, 6), dtype)], ("int64",))


@case(FLOAT, I8)
def svdf(m, draw, dtype):
    rank, units, memory, x = (
        draw.integer(1, 2),
        16,
        draw.integer(1, 5),
        given(m, draw, dtype, [2, 9]),
    )
    features, _ = weights_and_bias(m, draw, dtype, x[1], [rank * units, 9], 0, False)
    kept = dtype if dtype == FLOAT else draw.choice(I8, I16)
    state, over_time = (
        each and (each[0], 0) for each in (draw.quantization(kept, n) for n in (8, 0.3))
    )
    time = m.constant(
        draw.array((rank * units, memory), kept) // (1 if kept != I16 else 8), over_time
    )
    steps = state and (state[0] * over_time[0], 0)
    bias = m.constant(draw.array(units, FLOAT if dtype == FLOAT else I32), steps)
    responses = m.tensor([2, rank * units * memory], kept, state, isVariable=True)
    result = m.tensor([2, units], dtype, draw.quantization(dtype, 1))
    options = {"rank": rank, "fusedActivationFunction": RELU}
    return m.op("SVDF", [x[0], features, time, bias, responses], result, **options)


@case(FLOAT, U8, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES", each=["fast", "regular"])
def detection(m, draw, dtype, kind):
    count, classes = 60, draw.integer(1, 4)
    codes, _ = given(m, draw, dtype, [1, count, 4], 2)
    scores = m.input(
        [1, count, classes + draw.integer(0, 1)], dtype, (2**-8, 0) if dtype == U8 else None
    )
    anchors = draw.random.integers(20, 200, (count, 4))
    anchors = (
        m.constant(np.uint8(anchors), (2**-8, 0)) if dtype == U8 else np.float32(anchors / 256)
    )
    options = {
        **{"max_detections": draw.choice(5, 100), "max_classes_per_detection": 1},
        **{"detections_per_class": draw.choice(2, 100), "use_regular_nms": kind == "regular"},
        **{"nms_score_threshold": 0.25, "nms_iou_threshold": 0.3, "num_classes": classes},
        **{"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0},
    }
    inputs, custom = [codes, scores, anchors], flexbuffers.Dumps(options)
    return m.op("TFLite_Detection_PostProcess", inputs, *[(FLOAT,)] * 4, custom=custom)


@case(FLOAT, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES")
def control_flow(m, draw, dtype):
    def parameters(inner):
        return [inner.input(*each) for each in (([], I32), ([], I32), ([4], dtype))]

    def condition(inner):
        return [inner.op("LESS", parameters(inner)[:2], ("bool",))]

    def body(inner):
        index, count, total = parameters(inner)
        halved = inner.op("MUL", [total, np.float32(0.5)], (dtype,))
        return [inner.op("ADD", [index, np.int32(7)], (I32,)), count, halved]

    def unary(name):
        return m.subgraph(lambda inner: [inner.op(name, [inner.input([4], dtype)], (dtype,))])

    _, count, x = given = parameters(m)
    graphs = {"condSubgraphIndex": m.subgraph(condition), "bodySubgraphIndex": m.subgraph(body)}
    results = m.op("WHILE", given, (I32,), (I32,), (dtype,), **graphs)
    flag = m.op("LESS", [count, np.int32(0)], ("bool",))
    branches = {"thenSubgraphIndex": unary("NEG"), "elseSubgraphIndex": unary("ABS")}
    return [*results, m.op("IF", [flag, x], (dtype,), **branches)]


@case(FLOAT, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES")
def resource_variables(m, draw, dtype):
    def initialize(inner):
        for name in ("changing", "constant"):
            handle = inner.op("VAR_HANDLE", [], ("resource",), sharedName=name)
            inner.op("ASSIGN_VARIABLE", [handle, draw.array(3, dtype) * draw.integer(0, 1)])
        return []

    m.op("CALL_ONCE", [], initSubgraphIndex=m.subgraph(initialize))
    handles = [
        m.op("VAR_HANDLE", [], ("resource",), sharedName=n) for n in ("changing", "constant")
    ]
    old, step = (m.op("READ_VARIABLE", [each], m.tensor([3], dtype)) for each in handles)
    total = m.op("ADD_N", [old, step, m.input([3], dtype)], (dtype,))
    m.op("ASSIGN_VARIABLE", [handles[0], total])
    return [old, total]


@case(FLOAT, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES")
def composite(m, draw, dtype):
    x = m.input([4], dtype)
    graph = m.subgraph(lambda inner: [inner.op("NEG", [inner.input([4], dtype)], (dtype,))])
    options = {"name": "negate", "decompositionSubgraphIndex": graph, "compositeAttributes": [0]}
    return m.op("STABLEHLO_COMPOSITE", [x], (dtype,), **options)


@case(FLOAT)
def lstm_step(m, draw, dtype):
    result = _lstm(m, draw, dtype)
    x, *others = m.graph.operators.pop().inputs
    m.model.operatorCodes.pop()
    batch, units = m.graph.tensors[others[17]].shape
    m.graph.tensors[x].shape, m.graph.tensors[result].shape = [batch, 7], [batch, units]
    return m.op("LSTM", [x, *others], result, fusedActivationFunction=TANH)


@case(FLOAT, kernels="AUTO")
def mediapipe_transposed_convolution(m, draw, dtype):
    """Only XNNPACK has this one."""
    operands = weights_and_bias(m, draw, dtype, None, [3, 2, 2, 8], 0, False)
    inputs, options = [m.input([1, 4, 5, 8], dtype), *operands], np.int32([1, 2, 2]).tobytes()
    return m.op(
        "Convolution2DTransposeBias", inputs, m.tensor([1, 8, 10, 3], dtype), custom=options
    )


@case(FLOAT)
def sparse_weights(m, draw, dtype):
    """Blocks of 1 x 4, of which each row keeps a few."""
    is_kept = draw.array((6, 3), "bool")
    is_kept[0, 0] = True
    segments, indices = np.r_[0, is_kept.sum(1).cumsum()], is_kept.nonzero()[1]
    kept = DimensionMetadataT(
        1, 0, 1, Int32VectorT(np.int32(segments)), 3, Uint8VectorT(np.uint8(indices))
    )
    levels = [DimensionMetadataT(0, 6), kept, DimensionMetadataT(0, 4)]
    sparsity = SparsityParametersT([0, 1, 2], [1], levels)
    stored = m.constant(draw.array(4 * len(indices), dtype), shape=[6, 12], sparsity=sparsity)
    return m.op("MUL", [m.input([12], dtype), m.op("DENSIFY", [stored], (dtype,))], (dtype,))
