"""The PTX interpreter gives the right results for code that Triton generated: `make test-triton`.

qnnc's kernels and the interpreter could share a misreading of the manual. Triton's have run on
GPUs, and it compiles without one.
"""

import re

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from qnnc.artifact.gpu_plan import Launch, Plan, View
from qnnc.runtime.emulation.ptx import Interpreter


@triton.jit
def product(a, b, c, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, STEP: tl.constexpr):
    rows, columns, depth = tl.arange(0, M), tl.arange(0, N), tl.arange(0, STEP)
    sums = tl.zeros((M, N), tl.int32)
    for start in range(0, K, STEP):
        is_inside = start + depth < K
        lhs = tl.load(a + rows[:, None] * K + (start + depth)[None, :], is_inside[None, :], 0)
        rhs = tl.load(b + columns[None, :] * K + (start + depth)[:, None], is_inside[:, None], 0)
        sums = tl.dot(lhs, rhs, sums, out_dtype=tl.int32)
    tl.store(c + rows[:, None] * N + columns[None, :], sums)


def interpreter_for(**sizes):
    signature = {"a": "*i8", "b": "*i8", "c": "*i32"} | dict.fromkeys(sizes, "constexpr")
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(3)}
    source = triton.compiler.ASTSource(product, signature, sizes, aligned)
    options = {"num_stages": 3, "enable_fp_fusion": False}
    kernel = triton.compile(source, GPUTarget("cuda", 80, 32), options)
    ptx = re.sub(r"\.loc\s.*|\.satfinite", "", kernel.asm["ptx"])  # these sums cannot overflow
    ptx = ptx.replace("global_smem[]", f"global_smem[{kernel.metadata.shared}]")
    return Interpreter(Plan(128, (), ptx.encode()))


@pytest.mark.parametrize("depth, copied_at_once", [(208, 16), (200, 8), (196, 4)])
def test_a_product_on_tensor_cores(depth, copied_at_once, tmp_path, monkeypatch):
    """Its last copies read no bytes, from addresses past the operands' ends."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    device = interpreter_for(M=64, N=32, K=depth, STEP=64)
    instructions = device.kernel("product").instructions
    copies = {each.operands[2] for each in instructions if "global" in each.modifiers[2:]}
    assert copies == {hex(copied_at_once)}
    assert {"mma", "ldmatrix"} <= {each.opcode for each in instructions}

    random = np.random.default_rng(depth)
    a, b = (random.integers(-128, 128, (rows, depth), np.int8) for rows in (64, 32))
    c, unused = np.zeros((64, 32), np.int32), np.zeros(1, np.uint8)
    buffers = [each.view(np.uint8).ravel() for each in (a, b, c, unused, unused)]
    views = tuple(View(index, 0, each.size) for index, each in enumerate(buffers))
    device.record([Launch("product", 1, views)], buffers)()
    np.testing.assert_array_equal(c, a.astype(np.int32) @ b.T)
