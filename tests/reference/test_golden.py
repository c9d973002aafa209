"""The values that Apache TVM's QNN tests assert. They are read in place, if they are there."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import qnnc

PATH = Path(os.environ.get("QNNC_TVM_GOLDEN") or ROOT.parent / "shared/cases/tvm-golden.json")
if not PATH.exists():
    pytest.skip("set QNNC_TVM_GOLDEN to the path of tvm-golden.json", allow_module_level=True)

CASES = json.loads(PATH.read_text())["cases"]
ROUNDINGS = {"UPWARD": "upward", "TONEAREST": "to_nearest"}


def array(tensor):
    return np.array(tensor["values"], tensor["dtype"]).reshape(tensor["shape"])


def apply(b, op, inputs, params):
    """One of TVM's ops. Where a case names no rounding, TVM's default is UPWARD."""
    params = dict(params)
    dtype = params.pop("out_dtype", None)
    match op:
        case "quantize":
            to = params["output_scale"], params["output_zero_point"]
            return b.quantize(*inputs, *to, axis=params["axis"], dtype=dtype)
        case "dequantize":
            source = params["input_scale"], params["input_zero_point"]
            return b.dequantize(*inputs, *source, axis=params["axis"], dtype=dtype)
        case "requantize":
            assert params.pop("compute_dtype", "int64") == "int64"
            rounding = ROUNDINGS[params.pop("rounding")]
            return b.requantize(*inputs, **params, rounding=rounding, dtype=dtype)
        case "add" | "subtract":
            return getattr(b, op)(*inputs, **params, operand_rounding="upward")
        case "mul":
            return b.mul(*inputs, **params, rounding="upward")
        case "concatenate":
            return b.concatenate(inputs, **params, rounding="upward")
        case "leaky_relu":
            return b.leaky_relu(*inputs, **params)
        case "bias_add":
            return b.bias_add(*inputs, array(params["bias"]), axis=params["axis"])
        case "dense":
            zero_points = params["input_zero_point"], params["kernel_zero_point"]
            return b.dense(
                *inputs, input_zero_point=zero_points[0], weight_zero_point=zero_points[1]
            )
        case "batch_matmul":
            return b.batch_matmul(
                *inputs,
                input_zero_point=params["x_zero_point"],
                weight_zero_point=params["y_zero_point"],
                transpose_rhs=True,
            )
    raise AssertionError(f"unknown op {op}")


@pytest.mark.parametrize("target", ["reference", "host"])
@pytest.mark.parametrize("op", sorted({case["op"] for case in CASES}))
def test_golden_cases(op, target):
    """An op's cases share a module. Every tensor is an input of it, so that nothing is folded."""
    cases = [case for case in CASES if case["op"] == op]
    b, feeds, results = qnnc.Builder(), {}, []
    for case in cases:
        arrays = {f"{case['id']}.{index}": array(x) for index, x in enumerate(case["inputs"])}
        feeds.update(arrays)
        inputs = [b.input(name, x.shape, x.dtype) for name, x in arrays.items()]
        result = apply(b, op, inputs, case["params"])
        for step in case.get("then", []):
            result = apply(b, step["op"], [result], step["params"])
        results.append(result)

    outputs = qnnc.compile(b.build(*results), target).run(feeds)
    for case, actual in zip(cases, outputs, strict=True):
        expected = array(case["expected"])
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), case["id"]
        np.testing.assert_allclose(actual, expected, 0, case.get("atol", 0), err_msg=case["id"])
