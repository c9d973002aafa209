"""Where ONNX Runtime's kernels add to the ops' definitions, and where they contradict them."""

import numpy as np
import pytest
from one_input_graphs import (
    F32,
    I8,
    MICROSOFT,
    U8,
    assert_like_onnx_runtime,
    attention,
    on_both_targets,
    run,
    sample,
    scales,
)
from support import assert_same_bits

import qnnc

WEIGHTS = sample(I8, 4, 3) // 2


@on_both_targets
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((3,), ()),
        ((1, 3), (1,)),
        ((), (3, 1)),
        ((3,), (3, 3, 1)),
        ((3,), (3,)),
        ((3, 1, 1), (3, 3)),
    ],
)
def test_scales_of_an_integer_product_broadcast_against_its_result(first, second, target):
    def build(g, x):
        operands = x, WEIGHTS, scales(*first), 2 * scales(*second), U8(3), I8([1, 2, 3])
        return g.MatMulIntegerToFloat(*operands, **MICROSOFT)

    assert_like_onnx_runtime(sample(U8, 3, 3, 4), build, target)


@pytest.mark.parametrize("shape", [(3, 1), (1, 1, 3), (3, 1, 1)])
def test_so_does_the_scale_of_a_dynamic_product(shape):
    def build(g, x):
        return g.DynamicQuantizeMatMul(x, WEIGHTS, scales(*shape), **MICROSOFT)

    assert_like_onnx_runtime(sample(F32, 3, 3, 4), build, "reference")


def test_a_scale_cannot_enlarge_the_result():
    def build(g, x):
        return g.MatMulIntegerToFloat(x, WEIGHTS, scales(2, 1, 1), F32(1), **MICROSOFT)

    with pytest.raises(qnnc.ModelError, match=r"shape \(2, 1, 1\) does not fit a result"):
        run(sample(U8, 3, 4), build, "reference")


def qgemm_without_zero_point(g, x):
    operands = U8([[1, 2, 3, 4]]), F32(0.5), U8(1), WEIGHTS, scales(3), I8([0] * 3)
    return g.QGemm(*operands, np.int32([5, 6, 7]), F32(0.03), **MICROSOFT)


LIKE_THE_KERNEL = {
    "qgemm-without-a-zero-point": qgemm_without_zero_point,
    "only-1-is-unidirectional": lambda g, x: attention(g, x, None, unidirectional=2),
    "hard-swish": lambda g, x: g.FusedConv(
        g.Unsqueeze(x, [0]), sample(F32, 3, 2, 2, 2), activation="HardSwish", **MICROSOFT
    ),
    "celu": lambda g, x: g.FusedGemm(
        g.Flatten(x), sample(F32, 40, 5), activation="Celu", activation_alpha=0.3, **MICROSOFT
    ),
}


@pytest.mark.parametrize("name", LIKE_THE_KERNEL)
def test_like_the_kernel(name):
    assert_like_onnx_runtime(sample(F32, 2, 5, 8), LIKE_THE_KERNEL[name], "reference")


def count(*shape):
    return np.arange(np.prod(shape), dtype=F32).reshape(shape)


def shuffled_blocks(bits, zero_points):
    """Weights of 0 in two blocks, whose scales are 1 and 10. The columns take them in turn."""
    operands = np.zeros((1, 2, 2 * bits), U8), F32([1, 10]), zero_points, np.int32([1, 0] * 16)
    sizes = {"K": 32, "N": 1, "bits": bits, "block_size": 16}
    return lambda g, x: g.MatMulNBits(x, *operands, **sizes, **MICROSOFT)


FLOOR = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
PAST_THE_END = {"kernel_shape": [2], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
BY_DEFINITION = {
    # Cell 4 lies at 4 * 14 / 8, which is exactly 7.
    "resize-at-a-tie": (
        count(14),
        lambda g, x: g.Resize(x, None, None, [8], **FLOOR),
        F32([0, 1, 3, 5, 7, 8, 10, 12]),
    ),
    "resize-to-the-same-size": (
        count(8),
        lambda g, x: g.Resize(x, None, F32([1.1]), **FLOOR),
        F32([0, 0, 1, 2, 3, 4, 5, 6]),
    ),
    "slice-back-to-int-max": (
        count(5),
        lambda g, x: g.Concat(
            *(g.Slice(x, [3], [end], [0], [-1]) for end in (2**31 - 1, 2**63 - 1)), x, axis=0
        ),
        count(5),
    ),
    "dilated-same-pool": (
        count(1, 1, 7),
        lambda g, x: g.MaxPool(x, kernel_shape=[3], dilations=[2], auto_pad="SAME_UPPER"),
        F32([[[2, 3, 4, 5, 6, 5, 6]]]),
    ),
    "transposed-same-with-gaps": (
        F32([[[1, 2, 3]]]),
        lambda g, x: g.ConvTranspose(x, F32([[[1, 10]]]), strides=[3], auto_pad="SAME_LOWER"),
        F32([[[1, 10, 0, 2, 20, 0, 3, 30, 0]]]),
    ),
    "average-past-the-end": (
        U8([[[10, 20, 30, 40, 50]]]),
        lambda g, x: g.QLinearAveragePool(x, *[F32(1), U8(0)] * 2, **PAST_THE_END, **MICROSOFT),
        U8([[[15, 35, 50]]]),
    ),
    "g_idx-with-zero-points": (
        np.eye(2, 32, dtype=F32),
        shuffled_blocks(4, U8([0x31])),
        F32([[-30], [-1]]),
    ),
    "g_idx-of-2-bits": (np.eye(2, 32, dtype=F32), shuffled_blocks(2, None), F32([[-20], [-2]])),
    "bias-after-scales-by-row": (
        U8([[1], [2]]),
        lambda g, x: g.MatMulIntegerToFloat(
            x, I8([[1, 2]]), F32([[2], [3]]), F32(1), None, None, F32([10, 20]), **MICROSOFT
        ),
        F32([[12, 24], [16, 32]]),
    ),
    "transposed-times-a-vector": (
        count(2, 2),
        lambda g, x: g.FusedMatMul(x, F32([1, 10]), transA=1, **MICROSOFT),
        F32([20, 31]),
    ),
}


@on_both_targets
@pytest.mark.parametrize("name", BY_DEFINITION)
def test_by_the_definition(name, target):
    x, build, expected = BY_DEFINITION[name]
    assert_same_bits(run(x, build, target), [expected])
