"""Calibration data, its statistics, and the ranges that the methods choose from them."""

import pickle
import tracemalloc

import numpy as np
import pytest
from float_models import cnn, images, stacked
from foreign_arrays import OnlyDlpack

import qnnc
from qnnc.artifact.sizes import symbol
from qnnc.quantization.options import Options
from qnnc.quantization.ranges import choose_range
from qnnc.quantization.samples import Samples
from qnnc.quantization.statistics import TensorStatistics

IMAGE = [("x", np.dtype(np.float32), (1, 3, 8, 8))]
X = stacked(images(4))["x"]


def read(data, inputs=IMAGE):
    return [sample.inputs for sample in Samples(data, inputs)]


def test_every_form_of_data_gives_the_same_samples(tmp_path):
    np.savez(tmp_path / "plain.npz", x=X, labels=np.arange(4))
    np.savez_compressed(tmp_path / "odd.npz", x=np.asfortranarray(X.astype(">f8")))
    (folder := tmp_path / "folder").mkdir()
    np.save(folder / "a.npy", X[0])
    np.save(folder / "b.npy", X[1:2])
    np.savez(folder / "c.npz", x=X[2:, None])
    (folder / "notes.txt").write_text("not data")
    generator = ({"x": image[None]} for image in X)
    files = tmp_path / "plain.npz", str(tmp_path / "odd.npz"), folder
    with_empty_batch = [{"x": X[:0]}, {"x": X.tolist()}]
    for data in (*files, {"x": X}, generator, X, list(X), [OnlyDlpack(X)], with_empty_batch):
        np.testing.assert_array_equal(stacked(read(data))["x"], X, strict=True)
    labels = [sample.labels.tolist() for sample in Samples(tmp_path / "plain.npz", IMAGE)]
    assert labels == [[0], [1], [2], [3]]


def test_batches_and_inputs_that_all_samples_share():
    inputs = [("x", np.dtype(np.float32), (2, 3, 8, 8)), ("limit", np.dtype(np.int64), ())]
    feeds = read({"x": X, "limit": np.int32(7)}, inputs)
    assert [(feed["x"].shape[0], feed["limit"]) for feed in feeds] == [(2, 7), (2, 7)]
    symbolic = [("x", np.dtype(np.float32), (symbol("batch"), 3, 8, 8))]
    assert [len(feed["x"]) for feed in read({"x": X}, symbolic)] == [1, 1, 1, 1]
    assert [len(feed["x"]) for feed in read([{"x": X}], symbolic)] == [4]


def test_a_file_is_not_read_whole(tmp_path):
    np.savez(tmp_path / "many.npz", x=np.ones((200, 2**13), np.float32))
    tracemalloc.start()
    count = sum(1 for _ in Samples(tmp_path / "many.npz", [("x", np.dtype("f"), (1, 2**13))]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 200
    assert peak < (tmp_path / "many.npz").stat().st_size / 10


def spoilt(value, dtype=np.float32):
    x = X.astype(dtype)
    x[2, 1, 0, 0] = value
    return {"x": x}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "the data is empty"),
        (iter(()), "the data is empty"),
        ({"x": X[:0]}, "the data is empty"),
        (spoilt(np.nan), "sample 2 of the data: input 'x' holds NaN"),
        (spoilt(-np.inf), "sample 2 of the data: input 'x' holds infinity"),
        (spoilt(1e300, np.float64), "holds values too large for float32"),
        ({"image": X}, "unknown input 'image', missing input 'x'; the model takes 'x'"),
        ({"x": X.transpose(0, 2, 3, 1)}, r"must have shape \(1, 3, 8, 8\).*not \(4, 8, 8, 3\)"),
        ({"x": X.astype(np.uint8)}, "must have dtype float32, not uint8"),
        ({"x": X, "labels": np.arange(3)}, r"4 samples have labels of shape \(3,\)"),
        (["a.png"], "item 0 of the data must be a dict of arrays, not str"),
        (7, "must be a path, arrays or an iterable of them, not int"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data(data, message):
    with pytest.raises(qnnc.InputError, match=message):
        read(data)


def test_bad_files(tmp_path):
    def fails(path, message, inputs=IMAGE):
        with pytest.raises(qnnc.InputError, match=message):
            read(path, inputs)

    fails(tmp_path, "has no .npz or .npy file")
    fails(tmp_path / "absent.npz", "cannot read .*absent.npz")
    np.save(tmp_path / "x.npy", X)
    pair = [*IMAGE, ("y", *IMAGE[0][1:])]
    fails(tmp_path / "x.npy", "holds one array, but the model takes", pair)
    fails({"x": X, "y": X[:3]}, "disagree on the number of samples: 'x' has 4, 'y' has 3", pair)
    (tmp_path / "x.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-9])
    fails(tmp_path / "x.npy", "x.npy: it is cut short")
    (tmp_path / "text.npz").write_text("words")
    fails(tmp_path / "text.npz", "is not an .npz archive")


def test_a_generator_is_read_once_into_statistics_of_fixed_size():
    few, many = (qnnc.calibrate(cnn(), iter(images(count))) for count in (2, 60))
    assert (few.samples, many.samples) == (2, 60)
    assert len(pickle.dumps(many)) < 1.001 * len(pickle.dumps(few))


def test_damaged_graph_is_refused_by_name():
    model = cnn()
    del next(node for node in model.graph.node if node.op_type == "Conv").input[1:]
    with pytest.raises(qnnc.ModelError, match="Conv"):
        qnnc.quantize(model, method="global")


def statistics_of(*batches, channels=1):
    statistics = TensorStatistics(channels)
    for batch in batches:
        statistics.add(batch, -1 if channels > 1 else None)
    return statistics


def test_merging_is_exact_however_far_apart_the_ranges_are():
    random = np.random.default_rng(0)
    batches = [random.standard_normal((99, 3)).astype("f") * gain for gain in (0, 1e-9, 1, 300)]
    whole = statistics_of(*batches[::-1], channels=3)
    merged = statistics_of(*batches[:2], channels=3).merge(statistics_of(*batches[2:], channels=3))
    np.testing.assert_array_equal(merged.distribution().counts, whole.distribution().counts)
    np.testing.assert_array_equal(merged.distribution().edges, whole.distribution().edges)
    values = np.concatenate(batches).astype(np.float64)
    np.testing.assert_allclose([merged.mean, merged.variance], [values.mean(0), values.var(0)])
    np.testing.assert_array_equal([merged.low, merged.high], [values.min(0), values.max(0)])


def test_merging_shards_in_which_a_tensor_was_empty():
    seen = statistics_of(np.float32([1, 2, -5]))
    merged = statistics_of().merge(statistics_of()).merge(seen)
    np.testing.assert_array_equal(merged.distribution().edges, seen.distribution().edges)


def test_channels_can_be_rescaled_afterwards():
    values = np.random.default_rng(0).laplace(size=(20_000, 3)).astype("f")
    factors = np.float32([0.1, 1, 7])
    rescaled = statistics_of(values, channels=3).distribution(factors)
    shares = [0, 0.01, 0.2, 0.9, 0.999, 1]
    expected = np.quantile(values * factors, shares)
    np.testing.assert_allclose(list(map(rescaled.quantile, shares)), expected, rtol=0.02)


def test_methods():
    values = np.random.default_rng(0).laplace(size=400_000).astype("f")
    values[0] = 40
    distribution = statistics_of(values).distribution()

    def chosen(method, **options):
        return choose_range(distribution, Options(method, **options))

    def squared_error(low, high):
        step = (high - low) / 255
        return np.mean((np.clip(np.rint(values / step) * step, low, high) - values) ** 2)

    assert chosen("minmax") == (values.min(), 40)
    expected = np.percentile(values, [0.1, 99.9])
    np.testing.assert_allclose(chosen("percentile", percentile=99.9), expected, rtol=0.005)
    searched = min(squared_error(low, high) for low in (-12, -10, -8) for high in range(8, 41, 4))
    assert squared_error(*chosen("mse")) < min(1.02 * searched, squared_error(*chosen("minmax")))
    low, high = chosen("kl")
    assert -14 < low < -6
    assert 6 < high < 16


@pytest.mark.parametrize("method", ["mse", "minmax", "percentile", "kl"])
def test_methods_keep_the_few_values_of_a_sparse_tensor(method):
    values = np.zeros(300_000, np.float32)
    values[:2] = 3
    low, high = choose_range(statistics_of(values).distribution(), Options(method))
    assert (low, high) == (0, pytest.approx(3, rel=0.03))
