"""Every implementation of a product gives the same bits, at the edges of its proof too."""

import itertools

import numpy as np
import pytest
from forced_choices import assert_exact, before_the_choice, convolution, forced
from runnable import compile_runnable
from support import assert_same_bits, random_array, random_inputs

import qnnc
from qnnc.codegen.targets import TARGETS
from qnnc.lowering.implementations.narrow_sums import options as narrow_options
from qnnc.lowering.implementations.narrow_sums.saturation import fits_16_bits, split_outliers
from qnnc.lowering.implementations.winograd import transforms as winograd


def test_the_16_bit_proof_is_exact_for_every_pair():
    pairs = np.array(list(itertools.product(range(-128, 128), repeat=2)), np.int8)
    sums = pairs.astype(int) @ np.array([[0, 255, 255], [255, 0, 255]])
    expected = (sums.max(axis=1) <= 32767) & (sums.min(axis=1) >= -32768)
    np.testing.assert_array_equal(fits_16_bits(pairs), expected)


def in_panels(weights, width):
    words = weights.astype(np.int8).reshape(len(weights) // width, width, -1, 4)
    return np.ascontiguousarray(words.transpose(0, 2, 1, 3))


@pytest.mark.parametrize("joined", [1, 2, 4, 16])
@pytest.mark.parametrize("spread", [2, 10, 50, 400])
def test_a_split_keeps_the_weights_and_passes_the_proof(joined, spread):
    weights = np.random.default_rng(0).normal(0, spread, (21, 64)).clip(-128, 127).astype(np.int8)
    kept, columns, places, values = split_outliers(in_panels(weights, 3), joined)
    kept = kept.transpose(0, 2, 1, 3).reshape(weights.shape)
    whole = kept.astype(int)
    whole[columns, places] += values
    np.testing.assert_array_equal(whole, weights)
    lanes = kept.reshape(-1, joined, 2, 2).transpose(0, 2, 1, 3).reshape(-1, 2 * joined)
    assert fits_16_bits(lanes).all()
    assert len(values) <= 0.01 * weights.size or spread * joined > 40


def weights_at_the_bound(joined, depth):
    """Each filter has lanes whose weights of one sign total 128, or one more."""
    random, filters = np.random.default_rng(joined), []
    for total, sign, _ in itertools.product((128, 129), (1, -1), range(6)):
        shares = random.multinomial(total, [1 / (2 * joined)] * (2 * joined), depth // (2 * joined))
        filters.append(sign * shares.reshape(-1, 2, joined, 2).transpose(0, 2, 1, 3).ravel())
    return np.array([*filters, [127] * depth, [-128] * depth])


@pytest.mark.parametrize("way", ["by-element", "by-vector"])
@pytest.mark.parametrize("joined", [1, 2, 4, 16])
def test_narrow_sums_on_each_bound_and_one_beyond(joined, way, monkeypatch):
    monkeypatch.setattr(narrow_options, "_FEW_OUTLIERS", 1)  # or long sums are not even offered
    weights = weights_at_the_bound(joined, 64)
    assert set(split_outliers(in_panels(weights, 2), joined).columns) == set(range(12, 26))
    module = convolution((1, 64, 3, 3), weights[:, :, None, None])
    model = forced(module, "x86-avx2", f"joined={joined}", way)
    random = random_array(np.random.default_rng(0), (1, 64, 3, 3), "uint8")
    assert_exact(model, module, np.full_like(random, 255), random)


@pytest.mark.parametrize(
    "shape, weights, options, words",
    [
        ((2, 3, 11, 9), (13, 3, 5, 3), {"strides": 2, "padding": 2}, ["joined=1", "by-element"]),
        ((1, 21, 5, 5), (70, 21, 2, 1), {"dilations": 2}, ["joined=4", "by-element"]),
        ((3, 32, 7, 6), (19, 32, 3, 3), {"strides": 2, "padding": 1}, ["joined=2", "by-vector"]),
        ((1, 2048, 1, 43), (300, 2048, 1, 1), {}, ["joined=2", "by-vector"]),
        (("n", 96, 1, "m"), (9, 96, 1, 1), {}, ["joined=2", "by-vector"]),
    ],
)
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_narrow_sums_on_awkward_shapes(shape, weights, options, words, dtype):
    random = np.random.default_rng(0)
    module = convolution(shape, random_array(random, weights, "int8"), dtype, **options)
    shape = [{"n": 3, "m": 19}.get(size, size) for size in shape]
    assert_exact(forced(module, "x86-avx2", *words), module, random_array(random, shape, dtype))


def test_the_winograd_matrices_give_576_times_the_convolution():
    random = np.random.default_rng(0)
    patch, filter = random.integers(0, 256, (6, 6)), random.integers(-128, 128, (3, 3))
    transformed = winograd.transform_filters(filter[None, :, :, None])[0, :, :, 0]
    scaled = winograd.AT @ (transformed * (winograd.BT @ patch @ winograd.BT.T)) @ winograd.AT.T
    windows = np.lib.stride_tricks.sliding_window_view(patch, (3, 3))
    np.testing.assert_array_equal(scaled, 576 * (windows * filter).sum(axis=(2, 3)))


@pytest.mark.parametrize("target", ["x86-avx2", "x86-avx512vnni", "arm-neon"])
@pytest.mark.parametrize(
    "shape, columns, padding, dtype",
    [
        ((1, 16, 3, 3), 1, 0, "uint8"),
        ((2, 48, 9, 14), 37, (1, 0, 2, 1), "int8"),
        (("n", 128, 13, 10), 150, 1, "uint8"),
    ],
)
def test_winograd_on_awkward_shapes(shape, columns, padding, dtype, target):
    random = np.random.default_rng(0)
    weights = random_array(random, (columns, shape[1], 3, 3), "int8")
    module = convolution(shape, weights, dtype, padding=padding, input_zero_point=100)
    shape, limits = [3 if size == "n" else size for size in shape], np.iinfo(dtype)
    # The signs of a row of BT, which make a transformed input as large as it can be.
    signs = np.resize([1, 1, -1, -1], shape[2])[:, None] * np.resize([1, 1, -1, -1], shape[3])
    stripes = np.broadcast_to(np.where(signs > 0, limits.max, limits.min), shape).astype(dtype)
    model = forced(module, target, "winograd")
    assert_exact(model, module, random_array(random, shape, dtype), stripes)


@pytest.mark.parametrize("target", ["x86-avx2", "x86-avx512vnni", "arm-neon"])
@pytest.mark.parametrize(
    "groups, depth, width, side",
    [
        pytest.param(5, 16, 6, 6, id="narrower than a vector"),
        pytest.param(7, 32, 48, 21, id="several in a block"),
        pytest.param(2, 16, 96, 5, id="wider than a narrow block"),
        pytest.param(2, 16, 272, 22, id="a block in two"),
        pytest.param(3, 16, 32, "side", id="of any size"),
    ],
)
def test_winograd_in_groups(groups, depth, width, side, target):
    random = np.random.default_rng(0)
    weights = random_array(random, (groups * width, depth, 3, 3), "int8")
    options = {"groups": groups, "padding": 1, "input_zero_point": 100}
    module = convolution((2, groups * depth, side, side), weights, **options)
    sides = [3, 18] if side == "side" else [side]
    inputs = (random_array(random, (2, groups * depth, n, n), "uint8") for n in sides)
    assert_exact(forced(module, target, "winograd"), module, *inputs)


@pytest.mark.parametrize("sign", [1, -1])
def test_winograd_on_its_bound_and_one_beyond(sign):
    def with_total(total):
        shares = np.full(128 * 9, total // (128 * 9)) + (np.arange(128 * 9) < total % (128 * 9))
        return convolution((1, 128, 6, 6), sign * shares.reshape(1, 128, 3, 3))

    largest = 2**25 // 255
    module = with_total(largest)
    assert_exact(forced(module, "x86-avx2", "winograd"), module, np.full((1, 128, 6, 6), 255, "u1"))
    assert forced(with_total(largest + 1), "x86-avx2", "winograd") is None


@pytest.mark.parametrize("target", ["host", "x86-avx2", "generic", "arm-dotprod"])
@pytest.mark.parametrize(
    "channels, kernel, dtypes",
    [
        (1, (5, 5), ("int16", "int16")),
        (1, (1, 1024), ("int16", "int8")),
        (3, (2, 171), ("int16", "int8")),
        (1, (1, 258), ("uint8", "int16")),
    ],
)
def test_a_row_of_the_window_that_overflows_32_bits(channels, kernel, dtypes, target):
    lhs, rhs = map(np.iinfo, dtypes)
    extreme = max(lhs.min, lhs.max, key=abs)
    x = np.full((1, channels, kernel[0] + 1, kernel[1] + 2), extreme, lhs.dtype)
    b = qnnc.Builder()
    weights = np.full((8, channels, *kernel), rhs.min, rhs.dtype)
    module = b.build(b.conv2d(b.input("x", x.shape, x.dtype), weights))
    (sums,) = compile_runnable(module, target).run({"x": x})
    np.testing.assert_array_equal(sums, np.full((1, 8, 2, 3), extreme * rhs.min * weights[0].size))


@pytest.mark.parametrize(
    "words, dtypes, complaint",
    [
        ("winograd", ("uint8", "int8"), "overflow 26 bits"),
        ("dot-product", ("int16", "int16"), "overflow 32 bits"),
    ],
)
def test_a_choice_that_the_weights_no_longer_prove_is_refused(words, dtypes, complaint):
    def with_weights(dtypes, value):
        b = qnnc.Builder()
        x = b.input("x", (1, 128, 6, 6), dtypes[0])
        return before_the_choice(b.build(b.conv2d(x, np.full((8, 128, 3, 3), value, dtypes[1]))))

    program, generic, _ = with_weights(dtypes, np.iinfo(dtypes[1]).max)
    *_, options = with_weights((dtypes[0], "int8"), 1)
    generic.attributes |= next(each for each in options if words in str(each)).attributes
    with pytest.raises(qnnc.QnncError, match=complaint):
        compile_runnable(program.module, "x86-avx2")


def test_weights_that_broadcast_over_a_batch():
    random, b = np.random.default_rng(0), qnnc.Builder()
    weights = random_array(random, (1, 128, 64), "int8") // 2
    module = b.build(b.batch_matmul(b.input("x", (2, 32, 128), "uint8"), weights))
    x = random_array(random, (2, 32, 128), "uint8")
    assert_exact(compile_runnable(module, "x86-avx2"), module, x)


def test_a_symbolic_size_inside_the_window():
    random = np.random.default_rng(0)
    weights = random.normal(0, 30, (16, 32, 3, 3)).clip(-128, 127)
    module = convolution((32, 5, 5, "n"), weights, layout="CHWN")
    x = random_array(random, (32, 5, 5, 3), "uint8")
    assert_exact(forced(module, "x86-avx2", "by-element"), module, x)


def test_a_deep_product_keeps_its_inputs_off_the_stack():
    module = convolution((1, 2**16, 8, 4), np.ones((8, 2**16, 1, 1)))
    assert forced(module, "x86-avx2", "by-vector") is None


DEPTHWISE_INSTRUCTIONS = [
    pytest.param(name, instruction, id=f"{name}-{instruction.name}")
    for name, target in TARGETS.items()
    for instruction in target.instructions
    if instruction.rows == 1 and not instruction.is_float and not instruction.saturates
]


@pytest.mark.parametrize("target, instruction", DEPTHWISE_INSTRUCTIONS)
def test_depthwise_with_a_long_window_and_a_ragged_edge(target, instruction, monkeypatch):
    monkeypatch.setenv("QNNC_CHECK_BOUNDS", "1")
    channels = 5 * instruction.lanes + 3
    # Run-time weights keep their signedness. Two 16-bit operands would overflow the sums.
    lhs, rhs = instruction.lhs, np.int8 if instruction.rhs == np.int16 else instruction.rhs
    b = qnnc.Builder()
    x, w = b.input("x", (1, channels, 4, 21), lhs), b.input("w", (channels, 1, 3, 9), rhs)
    module = b.build(b.conv2d(x, w, groups=channels, dilations=(1, 2)))
    model = forced(module, target, "depthwise", instruction.name)
    inputs = random_inputs(model)
    assert_same_bits(model.run(inputs), qnnc.compile(module, "reference").run(inputs))
