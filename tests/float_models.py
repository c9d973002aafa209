"""Small float networks, and data for them, for the tests of quantization."""

import numpy as np
from support import Graph, run_onnx_runtime

TOKENS, WIDTH = 12, 32


def weights(random, *shape, fan_in=None):
    values = random.standard_normal(shape) / np.sqrt(fan_in or np.prod(shape[1:]))
    return values.astype(np.float32)


def vector(random, size, low=-0.2, high=0.2):
    return random.uniform(low, high, size).astype(np.float32)


def cnn(head="head"):
    """With a batch norm, a shortcut, a pool, a grouped transposed convolution and a Gemm."""
    random, g = np.random.default_rng(0), Graph(17)
    x = g.input("x", (1, 3, 8, 8), "float32")
    x = g.Conv(x, weights(random, 8, 3, 3, 3), pads=[1] * 4, name="stem")
    norm = vector(random, 8, 0.5, 2), vector(random, 8), vector(random, 8), vector(random, 8, 1, 2)
    x = g.MaxPool(g.Relu(g.BatchNormalization(x, *norm)), kernel_shape=[2, 2], strides=[2, 2])
    y = g.Conv(x, weights(random, 8, 8, 3, 3), vector(random, 8), pads=[1] * 4, name="block/conv")
    x = g.Relu(g.Add(y, x, name="block/add"))
    up = weights(random, 8, 6, 2, 2, fan_in=4), vector(random, 12)
    x = g.Relu(g.ConvTranspose(x, *up, strides=[2, 2], group=2, name="up"))
    x = g.Flatten(g.GlobalAveragePool(x))
    dense = weights(random, 5, 12), vector(random, 5)
    return g.model(g.Gemm(x, *dense, transB=1, alpha=2.0, beta=0.5, name=head))


def images(count=8, seed=1, shape=(1, 3, 8, 8)):
    random = np.random.default_rng(seed)
    return [{"x": random.standard_normal(shape).astype(np.float32)} for _ in range(count)]


def transformer():
    """One masked attention layer, whose LayerNorm has an outlier channel as trained ones do."""
    random, g = np.random.default_rng(0), Graph(17)
    x = g.input("x", (1, TOKENS, WIDTH), "float32")
    kept = g.input("kept", (1, 1, TOKENS), "bool")
    gain = np.ones(WIDTH, np.float32)
    gain[3] = 60

    def dense(input, name, shrinks_outlier=True):
        matrix = weights(random, WIDTH, WIDTH) / (gain[:, None] if shrinks_outlier else 1)
        return g.Add(g.MatMul(input, matrix, name=name), vector(random, WIDTH))

    normed = g.LayerNormalization(x, gain, vector(random, WIDTH))
    query, key, value = (dense(normed, name) for name in ("query", "key", "value"))
    scores = g.MatMul(query, g.Transpose(key, perm=[0, 2, 1]), name="scores")
    mask = g.Where(kept, np.float32(0), np.finfo(np.float32).min)
    masked = g.Add(g.Mul(scores, np.float32(WIDTH**-0.5)), mask, name="masked")
    mixed = g.MatMul(g.Softmax(masked, name="softmax"), value, name="mixed")
    x = g.Add(dense(mixed, "projection", False), x, name="residual")
    x = g.LayerNormalization(x, np.ones(WIDTH, np.float32), name="norm")
    return g.model(g.MatMul(x, weights(random, WIDTH, 4, fan_in=WIDTH), name="head"))


def sequences(count=8, seed=1):
    lengths = np.random.default_rng(seed).integers(4, TOKENS, count)
    return [
        feed | {"kept": np.arange(TOKENS).reshape(1, 1, -1) < length}
        for feed, length in zip(images(count, seed, (1, TOKENS, WIDTH)), lengths, strict=True)
    ]


def stacked(feeds):
    return {name: np.concatenate([feed[name] for feed in feeds]) for name in feeds[0]}


def outputs_of(model, feeds):
    """On ONNX Runtime, as written."""
    return np.array([run_onnx_runtime(model, feed)[0] for feed in feeds])


def relative_error(quantized, original, feeds):
    expected = outputs_of(original, feeds)
    return np.linalg.norm(outputs_of(quantized, feeds) - expected) / np.linalg.norm(expected)
