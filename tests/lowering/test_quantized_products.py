"""Transposed and 1-D convolutions, and layouts, against formulas written here."""

import numpy as np
import pytest
from checks import Checks, scales, stored
from support import on_all_targets

F32 = np.float32


@pytest.fixture
def b():
    return Checks()


def convolved(x, weights, strides=(1, 1), dilations=(1, 1), padding=(0, 0, 0, 0), groups=1):
    """NCHW and OIHW integers whose zero points are already subtracted."""
    x = np.pad(x, [(0, 0), (0, 0), padding[0::2], padding[1::2]])
    spans = [(size - 1) * step + 1 for size, step in zip(weights.shape[2:], dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, (2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
    pairs = zip(np.split(windows, groups, 1), np.split(weights, groups), strict=True)
    return np.concatenate([np.einsum("nchwij,ocij->nohw", *pair) for pair in pairs], 1)


def convolved_transposed(
    x,
    weights,
    weight_zero_point,
    strides=(1, 1),
    dilations=(1, 1),
    padding=(0, 0, 0, 0),
    output_padding=(0, 0),
    groups=1,
):
    """An ordinary convolution by the flipped kernel, with zeros between the input's pixels."""
    filters = np.concatenate([part.swapaxes(0, 1) for part in np.split(weights, groups)])
    filters = filters[:, :, ::-1, ::-1].astype(np.int64) - np.reshape(
        weight_zero_point, (-1, 1, 1, 1)
    )
    spread = np.zeros((*x.shape[:2], *(np.subtract(x.shape[2:], 1) * strides + 1)), np.int64)
    spread[:, :, :: strides[0], :: strides[1]] = x
    margin = np.subtract(weights.shape[2:], 1) * dilations
    full = convolved(
        spread, filters, (1, 1), dilations, (*margin, *margin + output_padding), groups
    )
    top, left, bottom, right = padding
    return full[:, :, top : full.shape[2] - bottom, left : full.shape[3] - right]


def in_layout(array, layout, canonical):
    return np.einsum(f"{canonical}->{layout}", array)


@on_all_targets
def test_transposed_convolution_by_hand(b, target):
    x, weights = b.given([[[[11, 12]]]], "uint8"), np.int8([[[[2, 11, 101]]]])
    zero_points = {"input_zero_point": 10, "weight_zero_point": 1}
    for options, expected in [
        ({"strides": 2}, [1, 10, 102, 20, 200]),
        ({"strides": 4}, [1, 10, 100, 0, 2, 20, 200]),
        ({"padding": (0, 1, 0, 0), "output_padding": (0, 1)}, [12, 120, 200, 0]),
    ]:
        b.expect(b.conv2d_transpose(x, weights, **zero_points, **options), [[[expected]]])
    b.check(target)


# input, weights, types, options
TRANSPOSED_CONVOLUTIONS = [
    ((1, 1, 1, 1), (1, 1, 1, 1), ("int8", "int8"), {"strides": (3, 2), "output_padding": (2, 1)}),
    ((2, 5, 4, 3), (5, 7, 2, 2), ("uint8", "int8"), {"strides": (2, 2)}),
    ((1, 3, 3, 5), (3, 17, 3, 2), ("int8", "uint8"), {"padding": (4, 0, 0, 3)}),
    (
        (1, 6, 4, 5),
        (6, 4, 3, 3),
        ("uint8", "uint8"),
        {"strides": (2, 1), "padding": (1, 0, 2, 1), "output_padding": (1, 0), "groups": 2},
    ),
    ((1, 5, 3, 3), (5, 1, 4, 3), ("int8", "int8"), {"strides": (2, 1), "groups": 5}),
    ((1, 2, 3, 4), (2, 3, 3, 2), ("uint8", "int8"), {"strides": (2, 3), "dilations": (2, 2)}),
    ((1, 4, 2, 3), (4, 3, 2, 3), ("uint16", "int8"), {"strides": (1, 2)}),
    ((1, 4, 2, 3), (4, 3, 2, 2), ("int16", "int16"), {"groups": 2}),
]


@on_all_targets
def test_transposed_convolutions(b, target):
    for input_shape, weight_shape, (input_dtype, weight_dtype), options in TRANSPOSED_CONVOLUTIONS:
        x, weights = b.draw(input_shape, input_dtype), b.draw(weight_shape, weight_dtype)
        # At the end of the range, so that subtracting it in the input's own type would wrap.
        zero_point = np.iinfo(input_dtype).max
        weight_zero_point = b.draw(weight_shape[1] * options.get("groups", 1), weight_dtype)
        sums = b.conv2d_transpose(
            b.given(x),
            weights,
            input_zero_point=zero_point,
            weight_zero_point=weight_zero_point,
            **options,
        )
        steps = x.astype(np.int64) - zero_point
        b.expect(sums, convolved_transposed(steps, weights, weight_zero_point, **options))
    b.check(target)


@on_all_targets
def test_transposed_convolution_with_run_time_weights_and_zero_points(b, target):
    x, weights, zero_points = (b.draw(shape, "int8") for shape in [(1, 4, 3, 3), (4, 3, 3, 2), 6])
    options = {"strides": (2, 1), "groups": 2}
    sums = b.conv2d_transpose(
        b.given(x),
        b.given(weights),
        input_zero_point=b.given([-9], "int8"),
        weight_zero_point=b.given(zero_points),
        **options,
    )
    b.expect(sums, convolved_transposed(x.astype(np.int64) + 9, weights, zero_points, **options))
    b.check(target)


@pytest.mark.parametrize("target", ["reference", "host"])
def test_upsampling_layer_takes_scalars_or_one_element_vectors(b, target):
    x, weights = b.draw((1, 32, 50, 50), "int8"), b.draw((32, 32, 3, 3), "int8")
    weight_scale = b.random.uniform(0.001, 0.002, 32).astype(F32)
    weight_zero_point = b.random.integers(-9, 9, 32, np.int8)
    options = {"strides": (2, 2), "padding": (0, 0, 1, 1)}
    exact = convolved_transposed(x.astype(np.int64) + 26, weights, weight_zero_point, **options)
    multipliers = (F32(0.196949) * weight_scale / F32(0.4))[:, None, None]
    image = b.given(x)
    for shape in [(), (1,)]:
        sums = b.conv2d_transpose(
            image,
            weights,
            input_zero_point=np.full(shape, -26),
            weight_zero_point=weight_zero_point,
            **options,
        )
        scale = b.product_scale(np.full(shape, 0.196949), weight_scale)
        result = b.requantize(sums, **scales(scale, 0, 0.4, 3))
        b.expect(result, stored(exact.astype(F32) * multipliers, 3, "int8"))
    assert [each.shape for each in b.check(target)] == [(1, 32, 100, 100)] * 2


@on_all_targets
def test_layouts(b, target):
    """Every size differs, so that no axis can stand in for another."""
    x, weights = b.draw((1, 6, 7, 8), "uint8"), b.draw((4, 6, 3, 2), "int8")
    steps, zero_points = x.astype(np.int64) - 200, b.draw(4, "int8")
    options = {"strides": (2, 1), "padding": (1, 0, 0, 1)}
    parameters = {"input_zero_point": 200, "weight_zero_point": zero_points, **options}
    filters = weights.astype(np.int64) - zero_points[:, None, None, None]
    image = {layout: b.given(in_layout(x, layout, "NCHW")) for layout in ("NCHW", "NHWC")}

    expected = convolved(steps, filters, **options)
    for layout, order in [("NCHW", "HWOI"), ("NHWC", "HWIO"), ("NHWC", "OHWI"), ("NHWC", "OIHW")]:
        kernel = in_layout(weights, order, "OIHW")
        sums = b.conv2d(image[layout], kernel, layout=layout, kernel_layout=order, **parameters)
        b.expect(sums, in_layout(expected, layout, "NCHW"))

    expected = convolved_transposed(steps, weights.swapaxes(0, 1), zero_points, **options)
    for layout, order in [("NCHW", "OIHW"), ("NHWC", "HWOI")]:
        kernel = in_layout(weights, order, "OIHW")
        sums = b.conv2d_transpose(
            image[layout], kernel, layout=layout, kernel_layout=order, **parameters
        )
        b.expect(sums, in_layout(expected, layout, "NCHW"))

    cells = in_layout(x, "NHWC", "NCHW")[:, :6].reshape(1, 3, 2, 4, 2, 6)
    b.expect(b.max_pool2d(image["NHWC"], 2, strides=2, layout="NHWC"), cells.max((2, 4)))
    by_channel = F32([1, 2, 0.5, 0.25, 4, 1])
    average = b.avg_pool2d(
        image["NHWC"], 2, strides=2, layout="NHWC", **scales(by_channel, 9, 1, 0)
    )
    b.expect(average, stored((cells.mean((2, 4)) - 9) * by_channel, 0, "uint8"))
    b.check(target)


@on_all_targets
def test_depthwise_filters_with_a_multiplier(b, target):
    x, weights = b.draw((1, 5, 6, 7), "int8"), b.draw((5, 3, 2, 3), "uint8")
    zero_points = b.draw(15, "uint8")
    filters = weights.astype(np.int64) - zero_points.reshape(5, 3, 1, 1)
    planes = [
        convolved(x[:, [c]].astype(np.int64) + 3, filters[c, j][None, None])
        for c, j in np.ndindex(5, 3)
    ]
    for layout, order in [("NCHW", "OIHW"), ("NHWC", "HWOI")]:
        sums = b.conv2d(
            b.given(in_layout(x, layout, "NCHW")),
            in_layout(weights, order, "OIHW"),
            input_zero_point=-3,
            weight_zero_point=zero_points,
            groups=5,
            layout=layout,
            kernel_layout=order,
        )
        b.expect(sums, in_layout(np.concatenate(planes, 1), layout, "NCHW"))
    b.check(target)


@on_all_targets
def test_conv1d(b, target):
    line, taps = b.given([[[11, 12, 13]]], "uint8"), np.int8([[[1, 10]]])
    b.expect(b.conv1d(line, taps, input_zero_point=10, padding=(1, 0)), [[[10, 21, 32]]])

    x, weights = b.draw((2, 6, 19), "int16"), b.draw((4, 3, 3), "int8")
    sums = b.conv1d(
        b.given(in_layout(x, "NWC", "NCW")),
        in_layout(weights, "WIO", "OIW"),
        input_zero_point=-30000,
        strides=2,
        dilations=3,
        padding=2,
        groups=2,
        layout="NWC",
        kernel_layout="WIO",
    )
    steps = x[:, :, None].astype(np.int64) + 30000
    expected = convolved(steps, weights[:, :, None], (1, 2), (1, 3), (0, 2, 0, 2), 2)
    b.expect(sums, in_layout(expected[:, :, 0], "NWC", "NCW"))
    b.check(target)


@on_all_targets
def test_transposed_and_packed_matrices(b, target):
    x, weights = b.draw((2, 1, 5, 8), "uint8"), b.draw((3, 8, 6), "int8")
    by_row, by_unit = b.draw(5, "uint8"), b.draw(6, "int8")
    zero_points = {"input_zero_point": by_row, "weight_zero_point": by_unit}
    expected = (x.astype(np.int64) - by_row[:, None]) @ (weights.astype(np.int64) - by_unit)
    for lhs, rhs in [(False, True), (True, False), (True, True)]:
        operands = b.given(x.mT if lhs else x), b.given(weights.mT if rhs else weights)
        sums = b.batch_matmul(*operands, **zero_points, transpose_lhs=lhs, transpose_rhs=rhs)
        b.expect(sums, expected)

    tiles = np.zeros((2, 2, 3, 4), np.int8)
    for unit, depth in np.ndindex(6, 8):
        tiles[unit // 3, depth // 4, unit % 3, depth % 4] = weights[0, depth, unit]
    rows = b.given(x[0, 0])
    b.expect(b.dense_pack(rows, tiles, **zero_points), expected[0, 0])
    b.expect(
        b.dense_pack(rows, b.given(tiles.mT), **zero_points, kernel_layout="NCcn"), expected[0, 0]
    )
    b.check(target)


def test_rearranged_weights_still_prove_that_32_bits_suffice(b):
    x, weights = b.given(np.zeros((1, 1, 1, 70_000), "uint8")), np.ones((1, 1, 70_000, 1), np.int8)
    b.expect(b.conv2d(x, weights, layout="NHWC", kernel_layout="HWIO"), [[[[0]]]])
    assert b.check("reference")[0].dtype == np.int32
