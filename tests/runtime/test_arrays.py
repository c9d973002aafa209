"""The arrays that `Model.run` takes."""

import numpy as np
import pytest
from foreign_arrays import OnlyDlpack, OnlyDunderArray
from model_kinds import compiled, expected, feed, on_every_kind, pooled_image
from onnx import TensorProto, helper
from support import Graph, assert_same_bits

import qnnc
from qnnc.runtime.arrays import addresses


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


VARIATIONS = [
    lambda array: array.repeat(2, 1)[:, ::2],
    lambda array: array[::-1].copy()[::-1],
    np.asfortranarray,
    read_only,
    unaligned,
    lambda array: array.astype(array.dtype.newbyteorder(">")),
    lambda array: array.astype(f">{array.dtype.kind}8"),
    lambda array: array.astype(np.float64),
    lambda array: array.tolist(),
    memoryview,
    lambda array: OnlyDlpack(np.asfortranarray(array)),
    OnlyDunderArray,
]


@on_every_kind
def test_ordinary_variations(kind):
    inputs = feed()
    for vary in VARIATIONS:
        varied = {name: vary(array) for name, array in inputs.items()}
        assert_same_bits(compiled(kind).run(varied), expected(inputs))


@on_every_kind
def test_empty_batch(kind):
    for model in (compiled(kind), compiled(kind).general):
        assert_same_bits(model.run(feed(0)), expected(feed(0)))
        with pytest.raises(qnnc.InputError, match="'ids' has batch = 4, and input 'x' has 0"):
            model.run(feed() | {"x": feed(0)["x"]})


def test_empty_batch_of_a_model_that_specializes():
    (y,) = qnnc.compile(pooled_image(), "reference").run(np.zeros((0, 2, 9, 5), np.float32))
    assert y.shape == (0, 2, 4, 2)


def test_empty_batch_that_cannot_stay_symbolic():
    g = Graph()
    as_width = g.Transpose(g.input("x", ("n", 1, 1, 3), np.float32), perm=[2, 1, 3, 0])
    pooled = g.MaxPool(
        as_width, kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER", outputs=2
    )[0]
    source, x = g.model(pooled), np.zeros((0, 1, 1, 3))
    with pytest.raises(qnnc.InputError, match=r"the batch is empty, and the shape .* is unknown"):
        qnnc.compile(source, "reference").run(x)
    declared = helper.make_tensor_type_proto(TensorProto.FLOAT, (1, 1, 2, "n"))
    source.graph.output[0].type.CopyFrom(declared)
    assert qnnc.compile(source, "reference").run(x)[0].shape == (1, 1, 2, 0)


def test_empty_batch_with_an_output_that_is_not():
    g = Graph()
    model = qnnc.compile(g.model(g.ReduceMax(g.input("x", ("n", 3), np.float32))), "reference")
    with pytest.raises(qnnc.InputError, match=r"empty, as n is 0, but output 'ReduceMax0_0'"):
        model.run(np.zeros((0, 3), np.float32))


def identity(dtype):
    g = Graph()
    return qnnc.compile(g.model(g.Identity(g.input("x", (2,), dtype))), "reference")


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (np.array([0.1, np.inf]), np.float32),
        (np.array([1e-60, np.nan]), np.float32),
        (np.array([0.1, 3], np.float16), np.float32),
        (np.array([-(2**31), 7], np.int32), np.int64),
        (np.array([-(2**31), 2**31 - 1]), np.int32),
        (np.array([0, 255]), np.uint8),
        (np.array([True, False]), np.int64),
        (np.array([1, 0]), np.bool_),
        (np.array([1, -3]), np.float32),
        (np.array([1, -(2.0**63)]), np.int64),
    ],
)
def test_conversion_that_loses_nothing_but_rounding(given, wanted):
    assert_same_bits(identity(wanted).run(given), [given.astype(wanted)])


@pytest.mark.parametrize(
    ("given", "wanted", "message"),
    [
        ([1, 1e39], np.float32, r"too large for float32, such as the float64 1e\+39"),
        ([0, 2**31], np.int32, "do not fit int32, such as the int64 2147483648"),
        (np.array([0, 2**63], np.uint64), np.int64, "do not fit int64"),
        (np.array([0, -1], np.int8), np.uint8, "do not fit uint8"),
        ([1, 2], np.bool_, "do not fit bool"),
        ([1, 0.5], np.int64, "do not fit int64, such as the float64 0.5"),
        ([1, np.nan], np.int32, "do not fit int32"),
        ([1, 2.0**63], np.int64, "do not fit int64"),
        (np.array([0, 255], np.uint8), np.float32, "must have dtype float32, not uint8"),
        ([1j, 0], np.float32, "must have dtype float32, not complex128"),
        (["1", "2"], np.int64, "must have dtype int64, not <U1"),
        ([None, 1], np.float32, "must have dtype float32, not object"),
    ],
)
def test_lossy_conversion_is_refused(given, wanted, message):
    with pytest.raises(qnnc.InputError, match=f"input 'x' .*{message}"):
        identity(wanted).run({"x": given})


def test_bare_array_needs_a_single_input():
    x = np.float32([1, 2])
    for bare in (x, OnlyDlpack(x), OnlyDunderArray(x)):
        assert_same_bits(identity(np.float32).run(bare), [x])
    with pytest.raises(qnnc.InputError, match="must be a dict of arrays, not ndarray"):
        compiled("reference").run(x)


@pytest.mark.slow
def test_pytorch_tensors():
    torch = pytest.importorskip("torch")
    x = torch.tensor([[0.5, 9.0], [-3.0, 9.0]], requires_grad=True)[:, 0]
    model = identity(np.float32)
    for tensor in (x, x.double(), x.half(), x.bfloat16(), x.detach().contiguous()):
        assert_same_bits(model.run(tensor), [np.float32([0.5, -3])])
    with pytest.raises(qnnc.InputError, match="is not an array that qnnc can read"):
        model.run(x.detach().to_sparse())

    g = Graph()
    dense = g.model(g.MatMul(g.input("x", (1, 2), np.float32), np.eye(2, dtype=np.float32)))
    assert qnnc.quantize(dense, [{"x": x[None]}]) == qnnc.quantize(dense, np.float32([[0.5, -3]]))


def test_addresses_are_those_that_numpy_gives():
    whole = np.arange(12.0)
    arrays = [whole, whole[5:], whole[:0], np.array(3), read_only(whole), whole.view(np.recarray)]
    assert addresses(arrays) == [array.ctypes.data for array in arrays]


@on_every_kind
def test_wrong_shapes_after_right_ones(kind):
    model = compiled(kind)
    model.run(feed())
    for x in (np.ones((4, 6), np.float32), np.ones(20, np.float32), np.ones((0, 6), np.float32)):
        with pytest.raises(qnnc.InputError, match=r"'x' must have shape \('batch', 5\), not"):
            model.run(feed() | {"x": x})
