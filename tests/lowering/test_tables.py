"""Tables of 256 bytes, which are looked up a vector at a time."""

import numpy as np
import pytest
from runnable import compile_runnable, on_every_target
from support import assert_same_bits
from xdsl.context import Context

import qnnc
from qnnc.dialects import nn
from qnnc.dialects.program import Program
from qnnc.transforms.expansion import ExpandCompositeOps

SOURCE = {"input_scale": 0.05, "input_zero_point": 7}


def silu(b, x):
    gate = b.sigmoid(x, **SOURCE, output_scale=1 / 256, output_zero_point=0)
    factors = {"lhs_scale": 0.05, "lhs_zero_point": 7, "rhs_scale": 1 / 256, "rhs_zero_point": 0}
    return b.mul(x, gate, **factors, output_scale=0.03, output_zero_point=5), gate


def assert_exact(module, target, **inputs):
    expected = qnnc.compile(module, "reference").run(inputs)
    assert_same_bits(compile_runnable(module, target).run(inputs), expected)


@on_every_target
def test_every_entry_in_vectors_of_many_lengths(target):
    random, b = np.random.default_rng(0), qnnc.Builder()
    table = random.permutation(256).astype(np.uint8)
    inputs = {
        f"x{n}": np.resize(random.permutation(256), (32, n)).astype("i1") for n in (9, 24, 83)
    }
    # A bias for each row keeps the rows from merging into one long vector.
    rows = (
        b.bias_add(b.input(name, x.shape, "int8"), np.zeros(32, "i1"), axis=0)
        for name, x in inputs.items()
    )
    assert_exact(b.build(*(b.gather(table, each) for each in rows)), target, **inputs)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("gives_gate", [False, True])
def test_what_follows_a_table_keeps_its_bits(dtype, gives_gate):
    b = qnnc.Builder()
    y, gate = silu(b, b.input("x", (2, 4, 32), dtype))
    y = b.requantize(
        y,
        input_scale=[0.03],
        input_zero_point=5,
        output_scale=0.02,
        output_zero_point=9,
        axis=1,
        dtype="int8",
    )
    x = np.arange(256).astype(dtype).reshape(2, 4, 32)
    assert_exact(b.build(b.relu(y, 9), *[gate] * gives_gate), "host", x=x)


@pytest.mark.parametrize("dtype, gate_dtype", [("int8", "uint8"), ("uint8", "int8"), ("u1", "i2")])
@pytest.mark.parametrize("combine", ["mul", "add", "subtract"])
@pytest.mark.parametrize("gives_gate", [False, True])
def test_arithmetic_on_one_tensor_keeps_its_bits(dtype, gate_dtype, combine, gives_gate):
    b = qnnc.Builder()
    x = b.input("x", (2, 4, 32), dtype)
    gate = b.relu(b.requantize(x, **SOURCE, output_scale=0.03, dtype=gate_dtype), 11)
    terms = {"lhs_scale": 0.03, "rhs_scale": 0.05, "rhs_zero_point": 7}
    y = getattr(b, combine)(gate, x, **terms, output_scale=0.2, output_zero_point=5, dtype=dtype)
    module = b.build(y, *[gate] * gives_gate)
    assert_exact(module, "host", x=np.arange(256).astype(dtype).reshape(2, 4, 32))

    ExpandCompositeOps().apply(Context(), module)
    is_table = any(isinstance(op, nn.GatherOp) for op in module.walk())
    assert is_table == (not gives_gate and gate_dtype != "i2")


def test_a_table_takes_in_a_requantize_or_a_sum_before_it():
    b = qnnc.Builder()
    x = b.input("x", (256,), "uint8")
    y = b.tanh(b.requantize(x, **SOURCE, output_scale=0.04), **SOURCE, output_scale=1 / 256)
    gate = b.relu(b.add(x, np.uint8(3), lhs_scale=0.05, rhs_scale=1, output_scale=0.07), 50)
    module = b.build(y, b.mul(x, gate, lhs_scale=0.05, rhs_scale=0.07, output_scale=0.8))
    assert_exact(module, "host", x=np.arange(256, dtype=np.uint8))

    ExpandCompositeOps().apply(Context(), module)
    steps = [op.name for op in Program(module).steps if op.name != "arith.constant"]
    assert steps == ["nn.gather", "nn.gather", "func.return"]
