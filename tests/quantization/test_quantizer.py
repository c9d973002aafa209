"""`qnnc.quantize`: where quantizers go, what the options do, and how accurate the result is."""

import pickle
import re

import numpy as np
import onnx
import pytest
from float_models import (
    cnn,
    images,
    outputs_of,
    relative_error,
    sequences,
    transformer,
    vector,
    weights,
)
from onnx import numpy_helper
from support import ROOT, Graph

import qnnc
from qnnc.inspector import inspect_file


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QNNC_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield {
            "cnn": qnnc.calibrate(cnn(), images(32)),
            "transformer": qnnc.calibrate(transformer(), sequences(32)),
        }


def constants(model):
    return {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}


def sources(model, name):
    """The node that makes each input of the named one."""
    producers = {node.output[0]: node for node in model.graph.node}
    (node,) = (each for each in model.graph.node if each.name == name)
    return [producers.get(input) for input in node.input]


def is_rounded(model, name):
    return [bool(each) and each.op_type == "DequantizeLinear" for each in sources(model, name)]


def parameters(model, name, index):
    """The stored constant if there is one, the scale and the zero point of an input."""
    return [constants(model).get(each) for each in sources(model, name)[index].input]


def test_cnn_is_standard_accurate_and_wholly_integer(calibrated):
    original = cnn()
    model = qnnc.quantize(original, calibrated["cnn"])
    assert original == cnn()
    onnx.checker.check_model(model, full_check=True)
    assert "BatchNormalization" not in {node.op_type for node in model.graph.node}
    assert relative_error(model, original, images(seed=2)) < 0.02
    assert is_rounded(model, "block/add") == [True, True]
    # The pool only chooses values, so rounding them again to another scale would be a loss.
    (pool,) = (node for node in model.graph.node if node.op_type == "MaxPool")
    pool.name = "pool"
    assert parameters(model, "pool", 0) == parameters(model, "block/conv", 0)

    feeds = images(2, seed=2)
    compiled = qnnc.compile(model, strict=True)
    actual = [compiled.run(feed)[0] for feed in feeds]
    np.testing.assert_allclose(actual, outputs_of(model, feeds), atol=0.02)


def test_transformer_keeps_its_float_islands(calibrated, tmp_path):
    model = qnnc.quantize(transformer(), calibrated["transformer"])
    onnx.checker.check_model(model, full_check=True)
    for name in ("query", "scores", "mixed", "projection", "head"):
        assert is_rounded(model, name) == [True, True]
    for name in ("masked", "softmax", "residual", "norm"):
        assert not any(is_rounded(model, name))
    assert sources(model, "query")[0] == sources(model, "value")[0]
    assert relative_error(model, transformer(), sequences(seed=2)) < 0.02

    onnx.save(model, tmp_path / "model.onnx")
    layers = inspect_file(str(tmp_path / "model.onnx"), None, {}, None, False).layers
    assert [layer.why_float for layer in layers if layer.macs] == [""] * 7


def test_smoothing_tames_an_outlier_channel(calibrated):
    smoothed, plain = (
        relative_error(
            qnnc.quantize(transformer(), calibrated["transformer"], smoothing=smoothing),
            transformer(),
            sequences(seed=2),
        )
        for smoothing in (True, False)
    )
    assert smoothed < plain / 4


@pytest.mark.parametrize("bounds", [(), (np.float32(0), np.float32(60))], ids=["Relu", "Clip"])
def test_smoothing_between_convolutions_stays_integer(bounds):
    random, g = np.random.default_rng(0), Graph(17)
    gains = np.float32([1, 1, 50, 1, 1, 1, 1, 1]).reshape(-1, 1, 1, 1)
    x = g.Conv(g.input("x", (1, 3, 8, 8), "float32"), weights(random, 8, 3, 1, 1) * gains)
    x = g.Clip(x, *bounds) if bounds else g.Relu(x)
    original = g.model(g.Conv(x, weights(random, 8, 1, 3, 3) / gains, group=8))
    statistics = qnnc.calibrate(original, images(16))
    smoothed, plain = (qnnc.quantize(original, statistics, smoothing=on) for on in (True, False))
    errors = [relative_error(model, original, images(seed=2)) for model in (smoothed, plain)]
    assert errors[0] < errors[1] / 4
    qnnc.compile(smoothed, "reference", strict=True)


@pytest.mark.parametrize("op_type", ["Gemm", "MatMul", "Conv", "ConvTranspose"])
def test_bias_correction_cancels_the_mean_error(op_type):
    random, g = np.random.default_rng(0), Graph(17)
    image = (1, 1) if "Conv" in op_type else ()
    matrix = weights(random, 32, 32, *image)
    matrix[0, 0] = 20  # coarsens all the steps
    original = g.model(getattr(g, op_type)(g.input("x", (1, 32, *image), "float32"), matrix))
    feeds = [{"x": 4 + each["x"] / 4} for each in images(32, shape=(1, 32, *image))]
    statistics = qnnc.calibrate(original, feeds)

    def mean_error(**options):
        model = qnnc.quantize(original, statistics, per_channel=False, **options)
        return abs((outputs_of(model, feeds) - outputs_of(original, feeds)).mean(axis=0)).max()

    assert mean_error() < mean_error(bias_correction=False) / 10


@pytest.mark.parametrize(
    "options",
    [
        {"method": "minmax"},
        {"method": "percentile", "percentile": 99.99},
        {"method": "kl"},
        {"activation_type": "int8", "symmetric_activations": True},
        {"weight_type": "uint8", "symmetric_weights": False},
        {"weight_type": "uint8", "symmetric_activations": True},
        {"activation_type": "int8", "symmetric_weights": False, "per_channel": False},
        {"power_of_two": True},
    ],
    ids=str,
)
def test_options(calibrated, options):
    model = qnnc.quantize(cnn(), calibrated["cnn"], **options)
    onnx.checker.check_model(model, full_check=True)
    assert relative_error(model, cnn(), images(seed=2)) < 0.04

    _, input_scale, input_zero = parameters(model, "block/conv", 0)
    stored, scale, zero = parameters(model, "block/conv", 1)
    middle = {"int8": 0, "uint8": 128}
    assert input_zero.dtype == options.get("activation_type", "uint8")
    assert stored.dtype == options.get("weight_type", "int8")
    assert (input_zero == middle[input_zero.dtype.name]) == ("symmetric_activations" in options)
    assert (zero == middle[stored.dtype.name]).all() == ("symmetric_weights" not in options)
    assert scale.shape == (() if "per_channel" in options else (8,))
    is_power_of_two = np.frexp([input_scale, *scale.ravel()])[0] == 0.5
    assert is_power_of_two.all() == ("power_of_two" in options)


def test_global_scale_needs_no_data():
    model = qnnc.quantize(cnn(), method="global", global_scale=6, symmetric_activations=True)
    assert parameters(model, "stem", 0)[1] == parameters(model, "up", 0)[1] == np.float32(6 / 127)
    assert relative_error(model, cnn(), images()) < 0.05
    with pytest.raises(qnnc.InputError, match="the mse method needs calibration data"):
        qnnc.quantize(cnn())


@pytest.mark.parametrize(
    ("skip", "floats"),
    [
        (["stem"], {"stem"}),
        ("Gemm", {"head"}),
        (["block/*", "ConvTranspose"], {"block/conv", "block/add", "up"}),
    ],
)
def test_skipped_layers_stay_float(skip, floats):
    model = qnnc.quantize(cnn(), method="global", skip=skip)
    names = ("stem", "block/conv", "block/add", "up", "head")
    assert {name for name in names if not any(is_rounded(model, name))} == floats


def test_what_follows_the_last_product_stays_float():
    """As in a detector: boxes and scores are joined, and the boxes are then decoded."""
    random, g = np.random.default_rng(0), Graph(17)
    x = g.Relu(g.Conv(g.input("x", (1, 3, 8, 8), "float32"), weights(random, 4, 3, 1, 1)))
    boxes, scores = (g.Conv(x, weights(random, 4, 4, 1, 1) * gain) for gain in (500, 1))
    boxes, scores = g.Split(g.Concat(boxes, scores, axis=1, name="join"), axis=1, outputs=2)
    boxes = g.Conv(g.Softmax(boxes, axis=1), weights(random, 4, 4, 1, 1))
    result = g.Concat(boxes, g.Sigmoid(scores), axis=1, name="result")
    model = qnnc.quantize(g.model(result), method="global")
    assert not any(is_rounded(model, "join") + is_rounded(model, "result"))
    assert sum(node.op_type == "QuantizeLinear" for node in model.graph.node) == 3


def test_dead_channels_and_tensors_get_usable_scales():
    random, g = np.random.default_rng(0), Graph(17)
    first, bias = weights(random, 4, 3, 1, 1), np.float32([1.5, 2, 0.1, 0])
    first[0], first[1] = 0, first[1] * 1e-9
    x = g.Conv(g.input("x", (1, 3, 8, 8), "float32"), first, bias, name="first")
    always_zero = g.Relu(g.Conv(x, weights(random, 4, 4, 1, 1), np.float32([-99] * 4)))
    last = g.Conv(always_zero, weights(random, 4, 4, 1, 1), vector(random, 4))
    original = g.model(g.Add(last, x))
    model = qnnc.quantize(original, images())
    scales = [value for name, value in constants(model).items() if name.endswith("_scale")]
    assert all((np.finfo(np.float32).tiny < scale).all() for scale in scales)
    assert abs(parameters(model, "first", 2)[0].astype(np.int64)).max() <= 2**30
    assert relative_error(model, original, images()) < 0.01


def test_old_opset_symbolic_length_and_computed_or_shared_weights():
    random, g = np.random.default_rng(0), Graph(11)
    shared = g.Transpose(weights(random, 8, 8))
    x = g.MatMul(g.input("x", ("batch", "length", 8), "float32"), shared, name="first")
    original = g.model(g.MatMul(g.Tanh(x), shared, name="second"))
    feeds = [images(1, length, (1 + length % 2, length, 8))[0] for length in range(2, 12)]
    model = qnnc.quantize(original, feeds)
    onnx.checker.check_model(model, full_check=True)
    assert model.graph.input == original.graph.input
    assert sources(model, "first")[1] == sources(model, "second")[1]
    assert parameters(model, "first", 1)[0].dtype == np.int8
    assert relative_error(model, original, feeds[-1:]) < 0.02


def test_rotary_angles_stay_float():
    random, g = np.random.default_rng(0), Graph(17)
    angles = g.MatMul(g.input("x", (6, 1), "float32"), weights(random, 1, 4), name="angles")
    original = g.model(g.MatMul(g.Sin(angles), weights(random, 4, 4), name="dense"))
    model = qnnc.quantize(original, method="global")
    assert (is_rounded(model, "angles"), is_rounded(model, "dense")) == ([False] * 2, [True] * 2)


def test_shards_merge_to_the_same_model(calibrated):
    feeds = images(32)
    first, second = (qnnc.calibrate(cnn(), shard) for shard in (feeds[:5], feeds[5:]))
    merged = pickle.loads(pickle.dumps(second)).merge(first)
    assert merged.samples == 32
    assert qnnc.quantize(cnn(), merged) == qnnc.quantize(cnn(), calibrated["cnn"])
    with pytest.raises(qnnc.InputError, match="gathered for another model"):
        merged.merge(calibrated["transformer"])
    with pytest.raises(qnnc.InputError, match="other layers skipped"):
        qnnc.quantize(cnn(), merged, skip="stem")


def test_models_that_cannot_be_quantized(calibrated):
    def one_layer(matrix, op_type="MatMul"):
        g = Graph(17)
        return g.model(getattr(g, op_type)(g.input("x", (1, 2), matrix.dtype), matrix, name="op"))

    cases = {
        "already quantized: it has the DequantizeLinear": qnnc.quantize(cnn(), calibrated["cnn"]),
        "nothing to quantize": one_layer(np.ones(2, np.float32), "Add"),
        "'op' is float16": one_layer(np.ones((2, 2), np.float16)),
        "'op': its constant 'c0' holds NaN": one_layer(np.full((2, 2), np.nan, np.float32)),
        "takes an ONNX model": 3,
    }
    for message, model in cases.items():
        with pytest.raises(qnnc.ModelError, match=message):
            qnnc.quantize(model, images())


def test_overflow_inside_the_model_is_reported():
    g, huge = Graph(17), np.full((2, 2), 3e38, np.float32)
    model = g.model(g.MatMul(g.MatMul(g.input("x", (1, 2), "float32"), huge), huge))
    with pytest.raises(qnnc.InputError, match=r"item 0 .* computes NaN or infinity in 'MatMul0_0'"):
        qnnc.quantize(model, [{"x": np.ones((1, 2), np.float32)}])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "entropy"}, "method must be one of mse, minmax"),
        ({"weight_type": "int4"}, "weight_type must be one of"),
        ({"percentile": 0.999}, "percentile must be above 50"),
        ({"global_scale": 0}, "global_scale must be a positive"),
        ({"skip": ["stme"]}, "cannot skip 'stme': no node has that name"),
        ({"skip": [0]}, "skip must list node names"),
        ({"skip": ["*"]}, "no Conv, ConvTranspose, Gemm or MatMul that is not skipped"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(qnnc.QnncError, match=message):
        qnnc.quantize(cnn(), images(), **options)


def test_documented_python_runs(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "quantization.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    onnx.save(cnn(), "net.onnx")
    names = {"feeds": images(), "first_shard": images(2), "second_shard": images(2, seed=2)}
    exec("\n".join(blocks), names)
    assert relative_error(names["quantized"], cnn(), images()) < 0.1
