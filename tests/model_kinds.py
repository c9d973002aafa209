"""One small graph, as each kind of model that `qnnc.compile` returns."""

from functools import cache

import numpy as np
import pytest
from gpus import require_device
from runnable import require_emulation
from support import Graph, slow

import qnnc

_OPTIONS = {
    "native": {},
    "reference": {"target": "reference"},
    "substituted": {"target": "x86-avxvnni", "emulate": True},
    "qemu": {"target": "arm-neon", "emulate": True},
    "cuda": {"target": "cuda-sm61", "emulate": True},
    "vulkan": {"target": "vulkan", "emulate": True},
}
on_every_kind = pytest.mark.parametrize(
    "kind", ["native", "reference", "cuda", *map(slow, ["substituted", "qemu", "vulkan"])]
)


def scaled(batch="batch"):
    """`2 x` and `ids + 1`."""
    g = Graph()
    x, ids = g.input("x", (batch, 5), np.float32), g.input("ids", (batch, 3), np.int32)
    return g.model(g.Mul(x, np.float32(2)), g.Add(ids, np.int32(1)))


def feed(batch=4):
    x = np.random.default_rng(batch).standard_normal((batch, 5), np.float32)
    return {"x": x, "ids": np.arange(3 * batch, dtype=np.int32).reshape(batch, 3)}


def expected(inputs):
    return [2 * inputs["x"], inputs["ids"] + 1]


@cache
def compiled(kind):
    """It has a symbolic batch, so it is a deferred model around one of that kind."""
    return compile_as(kind, scaled())


def compile_as(kind, source):
    if kind == "qemu":
        require_emulation("arm-neon")
    elif kind == "vulkan":
        require_device("vulkan")
    return qnnc.compile(source, threads=2, **_OPTIONS[kind])


def pooled_image():
    """Its height and width cannot stay symbolic, because of the pool's indices."""
    g = Graph()
    x = g.input("x", ("batch", 2, "height", "width"), np.float32)
    return g.model(g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], outputs=2)[0])
