"""A small model for each implementation and routine, at the end of the linalg stage."""

import numpy as np
from packed_models import packed_products, with_levels
from support import DIGITS, ROOT, Graph, random_array

import qnnc
from qnnc.compiler import rewritten_program
from qnnc.lowering.implementations import ranked_options
from qnnc.lowering.linalg.selection import undecided
from qnnc.lowering.pipeline import pipeline, run_passes
from qnnc.lowering.stages import choose_target


def _convolution(shape, filters, **options):
    b, weights = qnnc.Builder(), random_array(np.random.default_rng(0), filters, "int8")
    sums = b.conv2d(b.input("x", shape, "uint8"), weights, input_zero_point=7, **options)
    return b.build(sums)


def _float_op(kind, shape, *operands, **attributes):
    g = Graph()
    return g.model(getattr(g, kind)(g.input("x", shape, np.float32), *operands, **attributes))


def _attention():
    g = Graph()
    q, k, v = (g.input(name, [2, 21, 21], np.float32) for name in "qkv")
    return g.model(g.MatMul(g.Softmax(g.MatMul(q, k), axis=-1), v))


def _fused_attention():
    g = Graph(23)
    q, k, v = (g.input(name, [1, 2, 5, 4], np.float32) for name in "qkv")
    return g.model(g.Attention(q, k, v, is_causal=1))


_WINDOWS = (1, 32, 7, 6), (19, 32, 3, 3)

LAYERS = {  # the model, and the words that its product's choice must have
    "outliers by element": (lambda: _convolution(*_WINDOWS, padding=1), "joined=2", "by-element"),
    "outliers by vector": (lambda: _convolution(*_WINDOWS, strides=2), "joined=4", "by-vector"),
    "measured sums": (lambda: _convolution(*_WINDOWS, padding=1), "measured-sums"),
    "winograd": (lambda: _convolution((1, 16, 7, 9), (9, 16, 3, 3), padding=1), "winograd"),
    "depthwise": (lambda: _convolution((1, 20, 6, 5), (20, 1, 3, 3), groups=20), "depthwise"),
    "packed": (lambda: packed_products((4, 4, 32, False), (0, 2, 16, True), rows=7, depth=64),),
    "packed, with levels": (lambda: with_levels(rows=3, depth=32, units=20),),
    "softmax": (lambda: _float_op("Softmax", [5, 197], axis=-1),),
    "layer norm": (lambda: _float_op("LayerNormalization", [3, 64], np.ones(64, np.float32)),),
    "symbolic sum": (lambda: _float_op("ReduceSum", [4, "n"], [1]),),
    "attention": (_attention,),
    "fused attention": (_fused_attention,),
    "selection": (lambda: ROOT / "tests" / "filecheck" / "Inputs" / "selection.mlir",),
    "digits": (lambda: DIGITS,),
}
ROUTINES = "selection", "fused attention"


def linalg_stage(name, target="x86-avx2"):
    make, *words = LAYERS[name]
    program = rewritten_program(make(), target)
    passes = pipeline(program, target, "linalg", rewrites=False)
    choosing = [each.name for each in passes].index("select-implementations")
    run_passes(program.module, passes[:choosing])
    for generic, nest in undecided(program) if words else ():
        choices = (each.choice for each in ranked_options(nest, choose_target(program, target)))
        generic.attributes |= next(c for c in choices if all(w in str(c) for w in words)).attributes
    run_passes(program.module, passes[choosing:])
    return program


def inputs_for(model):
    random = np.random.default_rng(1)
    return {
        name: random_array(random, [{"n": 45}.get(size, size) for size in shape], dtype)
        for name, dtype, shape in ((each.name, each.dtype, each.shape) for each in model.inputs)
    }
