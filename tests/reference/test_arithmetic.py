"""The formulas of docs/arithmetic.md: on values worked out by hand, then against the reference."""

import itertools

import numpy as np
import pytest
from support import (
    assert_matches_reference,
    assert_same_bits,
    on_all_targets,
    on_native_targets,
    random_array,
    random_inputs,
)

import qnnc

FORMS = {"scalar": (), "one": (1,), "vector": (5,)}
SHAPE = (2, 5, 3, 7)


def evaluate(target, values, dtype, build):
    values = np.array(values, dtype)
    b = qnnc.Builder()
    module = b.build(build(b, b.input("x", values.shape, dtype)))
    return qnnc.compile(module, target).run({"x": values})[0].tolist()


@on_all_targets
def test_quantize_rounds_ties_to_even_before_adding_the_zero_point(target):
    values = [0.5, 1.5, 2.5, -0.5, -1.5, 0.49999997]
    actual = evaluate(target, values, "float32", lambda b, x: b.quantize(x, 1, 3))
    assert actual == [3, 5, 5, 3, 1, 3]


@on_all_targets
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32"])
def test_quantize_saturates_and_maps_nan_to_the_zero_point(dtype, target):
    values, limits = [np.inf, 3e38, 3e9, -np.inf, -3e9, np.nan], np.iinfo(dtype)
    actual = evaluate(target, values, "float32", lambda b, x: b.quantize(x, 0.5, 7, dtype=dtype))
    assert actual == [limits.max] * 3 + [limits.min] * 2 + [7]


@on_all_targets
def test_quantize_divides(target):
    scale = np.float32(0.019607844)
    assert np.rint(np.float32(-2.5) * (1 / scale)) == -128
    assert evaluate(target, [-2.5], "float32", lambda b, x: b.quantize(x, scale)) == [-127]


@on_all_targets
def test_dequantize_does_not_wrap(target):
    lowest = -(2**31)
    assert evaluate(target, [-128], "int8", lambda b, x: b.dequantize(x, 1, 127)) == [-255]
    assert evaluate(target, [lowest], "int32", lambda b, x: b.dequantize(x, 1, 2**30)) == [
        -3 * 2**30
    ]


@on_all_targets
def test_bias_does_not_wrap(target):
    def requantize(b, x):
        bias = np.int32(2**31 - 1)
        return b.requantize(x, bias=bias, input_scale=1, output_scale=2**26)

    def after_a_product(b, x):
        return requantize(b, b.dense(x, np.full((1, 600), 127, np.int8)))

    assert evaluate(target, [2**31 - 1, -(2**31)], "int32", requantize) == [64, 0]
    assert evaluate(target, [255] * 600, "uint8", after_a_product) == [32]


@on_all_targets
def test_zero_output_scale_saturates(target):
    def requantize(b, x):
        return b.requantize(x, input_scale=1, output_scale=0, output_zero_point=9)

    assert evaluate(target, [-1, 0, 1], "int32", requantize) == [-128, 9, 127]


@on_all_targets
def test_add_rounds_once(target):
    def add(b, x):
        return b.add(x, x, lhs_scale=0.25, rhs_scale=0.25, output_scale=1)

    assert evaluate(target, [1, 2, 3, 5, 255], "uint8", add) == [0, 1, 2, 2, 128]


@on_all_targets
@pytest.mark.parametrize(
    ("count_padding", "expected"), [(False, [10, 25, 40]), (True, [5, 25, 40])]
)
def test_average_counts_padding_only_when_asked(count_padding, expected, target):
    def pool(b, x):
        return b.avg_pool2d(
            x,
            (1, 2),
            strides=2,
            padding=(0, 1, 0, 0),
            ceil_mode=True,
            count_padding=count_padding,
            input_scale=1,
            input_zero_point=100,
            output_scale=1,
        )

    assert evaluate(target, [[[[110, 120, 130, 140]]]], "uint8", pool) == [[[expected]]]


def every_op(b, scale, zero_point):
    """Each op that has scales and zero points, which `scale()` and `zero_point(dtype)` give."""
    real, stored = b.input("real", SHAPE, "float32"), b.input("stored", SHAPE, "uint8")
    row = b.input("row", SHAPE[-1:], "int8")

    def pair(prefix, dtype):
        return {f"{prefix}_scale": scale(), f"{prefix}_zero_point": zero_point(dtype)}

    return b.build(
        b.quantize(real, scale(), zero_point("int8")),
        b.dequantize(stored, scale(), zero_point("uint8")),
        b.requantize(stored, **pair("input", "uint8"), **pair("output", "int8")),
        b.add(
            stored, row, **pair("lhs", "uint8"), **pair("rhs", "int8"), **pair("output", "uint8")
        ),
        b.avg_pool2d(stored, 2, padding=1, **pair("input", "uint8"), **pair("output", "uint8")),
        b.relu(stored, zero_point("uint8")),
    )


@on_native_targets
@pytest.mark.parametrize(
    ("scale_form", "zero_point_form"), list(itertools.product(FORMS, repeat=2))
)
def test_parameter_forms(scale_form, zero_point_form, target):
    random = np.random.default_rng(0)
    module = every_op(
        qnnc.Builder(),
        lambda: random.uniform(0.01, 0.03, FORMS[scale_form]),
        lambda dtype: random_array(random, FORMS[zero_point_form], dtype),
    )
    assert_matches_reference(module, target)


@on_native_targets
@pytest.mark.parametrize("form", FORMS)
def test_run_time_parameters(form, target):
    b, names = qnnc.Builder(), (f"parameter{index}" for index in itertools.count())
    module = every_op(
        b,
        lambda: b.input(next(names), FORMS[form], "float32"),
        lambda dtype: b.input(next(names), FORMS[form], dtype),
    )
    assert_matches_reference(module, target)


@on_all_targets
def test_all_forms_of_one_value_mean_the_same(target):
    def outputs(shape):
        module = every_op(
            qnnc.Builder(), lambda: np.full(shape, 0.02), lambda dtype: np.full(shape, 9, dtype)
        )
        model = qnnc.compile(module, target)
        return model.run(random_inputs(model))

    scalar, *others = map(outputs, FORMS.values())
    for other in others:
        assert_same_bits(other, scalar)


@on_native_targets
@pytest.mark.parametrize("input_dtype", ["int8", "uint16", "int32", "int64"])
def test_requantize_between_types(input_dtype, target):
    b = qnnc.Builder()
    x = b.input("x", (3, 37), input_dtype)
    outputs = [
        b.requantize(
            x,
            input_scale=1 / np.iinfo(input_dtype).max,
            input_zero_point=3,
            output_scale=0.7 / np.iinfo(dtype).max,
            output_zero_point=11,
            bias=bias,
            dtype=dtype,
        )
        for dtype in ("int8", "uint8", "int16", "uint16", "int32")
        for bias in (None, np.arange(37, dtype=np.int32), np.float32(0.5))
    ]
    assert_matches_reference(b.build(*outputs), target)


@on_native_targets
@pytest.mark.parametrize(
    "window",
    [
        {"kernel": 1},
        {"kernel": 3, "strides": 2, "padding": 1},
        {"kernel": (2, 3), "strides": (3, 2), "padding": (1, 0, 0, 2), "ceil_mode": True},
        {"kernel": 2, "dilations": 3, "padding": (1, 2)},
        {"kernel": (8, 9)},
        {"kernel": 30, "strides": 30, "ceil_mode": True},
        {"kernel": (21, 12), "dilations": (1, 2), "strides": (2, 5), "padding": (10, 11)},
    ],
)
def test_pools(window, target):
    b = qnnc.Builder()
    signed, unsigned = (b.input(dtype, (2, 19, 8, 9), dtype) for dtype in ("int8", "uint8"))
    scales = {"input_scale": 0.3, "input_zero_point": 17, "output_scale": 0.2}
    module = b.build(
        b.max_pool2d(signed, **window),
        b.max_pool2d(unsigned, **window),
        b.max_pool2d(b.input("real", (1, 2, 8, 9), "float32"), **window),
        b.avg_pool2d(signed, **window, **scales),
        b.avg_pool2d(unsigned, **window, **scales, count_padding=True),
    )
    assert_matches_reference(module, target)
