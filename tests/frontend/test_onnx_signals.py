"""Scatters, running sums, noise, Fourier transforms and trigonometry, mostly at symbolic sizes."""

import numpy as np
import pytest
from gpus import compile_for_gpu
from one_input_graphs import F32, on_both_targets, run, sample
from runnable import compile_runnable
from support import Graph, assert_same_bits, run_onnx_runtime, slow

import qnnc
from qnnc.reference.random import threefry

I64 = np.int64


def model_of(build, opset=21, **inputs):
    """Each input is a dtype and then its sizes."""
    g = Graph(opset)
    outputs = build(g, *(g.input(name, shape, dtype) for name, (dtype, *shape) in inputs.items()))
    return g.model(*([outputs] if isinstance(outputs, str) else outputs))


def compiled_once(source, target="host"):
    return qnnc.compile(source, target, threads=2, compile_at_run=False)


def indices_below(sizes, *shape):
    return np.random.default_rng(shape).integers(-I64(sizes), sizes, shape)


def assert_close(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-6 * max(abs(theirs).max(), 1))


_COMBINATIONS = {"none": lambda old, new: new, "add": np.add, "mul": np.multiply}
_COMBINATIONS |= {"max": np.maximum, "min": np.minimum}


@on_both_targets
@pytest.mark.parametrize("dtype", ["float32", "uint8", slow("uint32"), slow("int64")])
def test_scatter_nd_applies_updates_in_order(dtype, target):
    source = model_of(
        lambda g, *inputs: [g.ScatterND(*inputs, reduction=each) for each in _COMBINATIONS],
        x=(dtype, "rows", 3, "width"),
        indices=(I64, "count", 2),
        updates=(dtype, "count", "width"),
    )
    model = compiled_once(source, target)
    for rows, width, count in (1, 1, 1), (4, 600, 40):
        x, updates = sample(dtype, rows, 3, width), sample(dtype, count, width)
        indices, expected = indices_below([rows, 3], count, 2), [x.copy() for _ in _COMBINATIONS]
        for result, combine in zip(expected, _COMBINATIONS.values(), strict=True):
            for place, update in zip(map(tuple, indices), updates, strict=True):
                result[place] = combine(result[place], update)
        assert_same_bits(model.run({"x": x, "indices": indices, "updates": updates}), expected)


@on_both_targets
def test_scatter_elements_and_its_stray_indices(target):
    source = model_of(
        lambda g, *inputs: g.ScatterElements(*inputs, axis=1, name="put"),
        x=(bool, 3, "length"),
        indices=(np.int32, 2, "count"),
        updates=(bool, 2, "count"),
    )
    model, indices = compiled_once(source, target), np.int32(indices_below(7, 2, 30))
    feed = {"x": sample(F32, 3, 7) > 0, "indices": indices, "updates": sample(F32, 2, 30) > 0}
    for stray in 7, -8, 2**31 - 1:
        with pytest.raises(qnnc.InputError, match=f"'put': index {stray} .* from -7 to 6"):
            model.run(feed | {"indices": np.where(indices == 2, np.int32(stray), indices)})
    assert_same_bits(model.run(feed), run_onnx_runtime(source, feed))


@on_both_targets
def test_cumulative_sums_round_at_each_step(target):
    ways = [(1, 0, 0), (1, 1, 1), (0, 0, 1), (-1, 1, 0)]
    source = model_of(
        lambda g, x: [g.CumSum(x, axis, exclusive=e, reverse=r) for axis, e, r in ways],
        x=(F32, "batch", "length", "width"),
    )
    model = compiled_once(source, target)
    for shape in (1, 1, 1), (2, 100_000, 1), (3, 5, 600):
        feed = {"x": sample(F32, *shape)}
        assert_same_bits(model.run(feed), run_onnx_runtime(source, feed))


@on_both_targets
def test_one_hot(target):
    def build(g, x):
        return g.OneHot(x, F32(5.5), F32([2, 3]), axis=1), g.OneHot(x, g.Size(x), I64([0, 1]))

    source, feed = model_of(build, x=(I64, "batch", 3)), {"x": indices_below(14, 4, 3)}
    assert_same_bits(compiled_once(source, target).run(feed), run_onnx_runtime(source, feed))


@pytest.mark.parametrize(
    ("key", "counter", "words"),
    [
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_threefry_gives_its_published_answers(key, counter, words):
    assert tuple(threefry(key, np.uint32(counter)[:, None]).ravel()) == words


def noises(g, x):
    uniform = [g.RandomUniformLike(x), g.RandomUniformLike(x)]
    seeded = [g.RandomUniformLike(x, low=-1.0, high=3.0, seed=seed) for seed in (1.0, 1.0)]
    return [*uniform, *seeded, g.Bernoulli(x), g.RandomNormalLike(x, mean=2.0, scale=3.0)]


def test_random_numbers():
    source, feed = model_of(noises, x=(F32, "count")), {"x": np.full(200_000, 0.3, F32)}
    model = compiled_once(source)
    first, second, seeded, alike, coins, normal = drawn = model.run(feed)
    *exact, rounded = compiled_once(source, "reference").run(feed)
    assert_same_bits(drawn[:-1], exact)
    assert_close([normal], [rounded])
    assert_same_bits(model.run({"x": feed["x"][:99]}), [each[:99] for each in drawn])
    assert_same_bits([seeded], [alike])

    assert abs(np.corrcoef([first, np.roll(first, 1), second, normal]) - np.eye(4)).max() < 0.01
    shares = [0.01, 0.1587, 0.5, 0.8413, 0.99]
    np.testing.assert_allclose(np.quantile(first, shares), shares, atol=0.005)
    np.testing.assert_allclose(np.quantile((seeded + 1) / 4, shares), shares, atol=0.005)
    np.testing.assert_allclose(np.quantile(normal, shares), [-4.98, -1, 2, 5, 8.98], atol=0.08)
    assert set(coins) == {0, 1} and abs(coins.mean() - 0.3) < 0.005


def test_multinomial():
    chances = F32([[0.2, 0, 0.8], [0.5, 0.5, 0]])
    with np.errstate(divide="ignore"):
        logits = np.log(chances) + 90
    (samples,) = run(logits, lambda g, x: g.Multinomial(x, sample_size=20_000), "host")
    shares = np.array([np.bincount(row, minlength=3) / len(row) for row in samples])
    np.testing.assert_allclose(shares, chances, rtol=0.05)


@pytest.mark.parametrize(
    ("parts", "length", "step"), [(1, 20, 5), slow(2, 7, 9), slow(1, 400, 160)]
)
def test_stft(parts, length, step):
    def build(g, x, window):
        return g.STFT(x, step, window, onesided=int(parts == 1))

    model = compiled_once(model_of(build, x=(F32, "batch", "time", parts), window=(F32, length)))
    for shape in (1, length), (2, 1003):
        x, window = sample(F32, *shape, parts), sample(F32, length)
        frames = np.lib.stride_tricks.sliding_window_view(x @ [1, 1j][:parts], length, 1)[:, ::step]
        spectra = np.fft.fft(frames * window)[..., : length // 2 + 1 if parts == 1 else None]
        expected = np.stack([spectra.real, spectra.imag], -1)
        assert_close(model.run({"x": x, "window": window}), [expected])


@pytest.mark.parametrize(("length", "sign"), [(20, 1), (16, 0)])
def test_the_imaginary_part_of_a_negative_mean_has_onnx_runtimes_sign(length, sign):
    built = model_of(lambda g, x: g.STFT(x, 5, np.ones(length, F32)), x=(F32, 1, 60, 1))
    (spectra,) = compiled_once(built, "reference").run({"x": -1 - abs(sample(F32, 1, 60, 1))})
    assert (np.sign(spectra[0, :, 0]) == [-1, sign]).all()


@pytest.mark.parametrize("target", ["reference", slow("host")])
def test_dft_and_windows_of_a_symbolic_length(target):
    def build(g, x):
        forms = [g.DFT(x, None, 1), g.DFT(x, 6, 1, inverse=1), g.DFT(x, inverse=1, onesided=1)]
        size = g.Gather(g.Shape(x), 1)
        return [*forms, g.HannWindow(size, periodic=0), g.BlackmanWindow(size, periodic=0)]

    model = compiled_once(model_of(build, x=(F32, 2, "length", 2)), target)
    for length in 2, 5, 64:
        z = (x := sample(F32, 2, length, 2)) @ [1, 1j]
        pairs = [
            np.stack([each.real, each.imag], -1) for each in (np.fft.fft(z), np.fft.ifft(z, 6))
        ]
        expected = [*pairs, np.fft.irfft(z)[..., None], np.hanning(length), np.blackman(length)]
        assert_close(outputs := model.run({"x": x}), expected)
        assert outputs[3][0] == outputs[3][-1] == 0  # its square root is a common window


_FUNCTIONS = {"Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan, "Sinh": np.sinh}
_FUNCTIONS |= {"Cosh": np.cosh, "Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh}


@pytest.mark.parametrize(
    ("dtype", "tolerance", "target"),
    [(F32, 1e-6, "host"), slow(np.float64, 1e-14, "reference"), slow(np.float64, 1e-14, "host")],
)
def test_inverse_and_hyperbolic_functions(dtype, tolerance, target):
    limits, near = np.finfo(dtype), np.geomspace(1e-16, 1, 300)
    sizes = [*np.geomspace(limits.tiny * 4, limits.max / 4, 2000), *np.linspace(0, 3, 3000)]
    sizes += [*1 - near, *1 + near, 89.4, 710.4, limits.max, np.inf, np.nan]
    x = np.array([sizes, np.negative(sizes)], dtype)
    outputs = run(x, lambda g, x: [getattr(g, name)(x) for name in _FUNCTIONS], target)
    for actual, (name, function) in zip(outputs, _FUNCTIONS.items(), strict=True):
        with np.errstate(all="ignore"):
            expected = function(x.astype(float)).astype(dtype)
        np.testing.assert_allclose(actual, expected, rtol=tolerance, err_msg=name)


@on_both_targets
def test_symbolic_starts_and_widths(target):
    def build(g, x, table):
        length = g.Shape(x, start=1)
        margin = g.Sub(length, [5])  # as in relative attention, which cuts a short table
        return [
            g.Pad(table, g.Concat(margin, margin, axis=0), F32(7), [0]),
            g.Pad(x, g.Concat([2], g.Sub(length, [1]), axis=0), None, [1], mode="edge"),
            g.Slice(x, g.Sub(length, [1]), [2**63 - 1], [1]),
            g.Slice(x, g.Div(length, [2]), [-(2**63)], [1], [-1]),
            g.Slice(table, g.Neg(length), [2**63 - 1], [1]),
            g.Slice(table, length, g.Mul(length, [2]), [1]),
        ]

    source = model_of(build, x=(F32, 2, "length"), table=(F32, 9, 30))
    model = compiled_once(source, target)
    for length in 1, 4, 5, 15:
        feed = {"x": sample(F32, 2, length), "table": sample(F32, 9, 30)}
        assert_same_bits(model.run(feed), run_onnx_runtime(source, feed))


@pytest.mark.slow
@pytest.mark.parametrize("target", ["generic", "arm-neon", "hexagon-hvx", "cuda-sm80", "vulkan"])
def test_other_targets(target):
    def build(g, x, indices, updates):
        scattered = [g.ScatterND(x, indices, updates, reduction=each) for each in ("none", "max")]
        exact = [*scattered, g.CumSum(x, 0), g.CumSum(g.Cast(indices, to=3), 0), *noises(g, x)[3:5]]
        return [*exact, noises(g, x)[5], g.Atan(x), g.Sin(g.Mul(x, F32(1e4))), g.Cos(x)]

    source = model_of(build, x=(F32, "rows", 5), indices=(I64, "n", 1), updates=(F32, "n", 5))
    feed = {"x": sample(F32, 7, 5), "indices": indices_below(7, 9, 1), "updates": sample(F32, 9, 5)}
    is_gpu = target in ("cuda-sm80", "vulkan")
    actual = (compile_for_gpu if is_gpu else compile_runnable)(source, target).run(feed)
    expected, exact = compiled_once(source).run(feed), 6 if is_gpu else None
    assert_same_bits(actual[:exact], expected[:exact])
    assert_close(actual, expected)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda g, x: g.ScatterND(x, [[0]], F32([1])), r"updates \(1,\) do not fit"),
        (lambda g, x: g.ScatterND(x, [[0] * 4], F32([1])), "do not fit data"),
        (lambda g, x: g.ScatterND(x, [[0] * 3], [1]), "its updates must hold f32"),
        (lambda g, x: g.ScatterElements(x, [[[2]]], F32([[[1]]])), "leave an axis of 2"),
        (lambda g, x: g.OneHot(x, 0, F32([0, 1])), "its depth must be one positive"),
        (lambda g, x: g.OneHot(x, F32(np.nan), F32([0, 1])), "its depth must be one positive"),
        (lambda g, x: g.OneHot(x, 2, F32([1])), "its values must be two"),
        (lambda g, x: g.RandomNormalLike(x, dtype=6), "its dtype must be a float"),
        (lambda g, x: g.RandomUniform(shape=[-2]), "sizes must"),
        (lambda g, x: g.STFT(x, 0), "its frame_step must be one positive"),
        (lambda g, x: g.STFT(x, 1, None, 9), "a frame of 9 is longer than its signal of 8"),
        (lambda g, x: g.STFT(x, 1, F32([1, 1]), 3), "its window must be a vector of 3"),
        (lambda g, x: g.DFT(x, None, -1), "must not be the last"),
        (lambda g, x: g.DFT(x, 10**9), "limit"),
        (lambda g, x: g.MelWeightMatrix(2, 8, 100, F32(0), F32(60)), "from 0 to 50.0 Hz"),
    ],
)
def test_mistakes(build, cause):
    with pytest.raises(qnnc.ModelError, match=cause):
        qnnc.compile(model_of(build, x=(F32, 2, 8, 1)))
