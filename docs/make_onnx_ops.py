"""Writes onnx-ops.md from the table of converters, and from a run of ONNX's node tests."""

import argparse
import json
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import qnnc.backend
from qnnc.errors import UnsupportedError
from qnnc.frontend.onnx.graph_queries import op_type_of, with_inner_nodes
from qnnc.frontend.onnx.ops import CONVERTERS, FAMILIES

PAGE = Path(__file__).with_name("onnx-ops.md")
REFUSALS = PAGE.parent.parent / "tests" / "data" / "refused-node-tests.json"
PASSED, DIFFERS = "passed", "differs"

REASONS = {
    "string|sequences": "Strings, and sequences or optional values as inputs or outputs",
    "training": "Dropout in training mode",
}
"""A reason for each refusal, by a pattern that its message matches."""

DISPUTED = {
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "The expected values count as padding the cells past `pads` that only `ceil_mode` adds. "
        "The specification defines padding by `pads` alone."
    ),
    "logsoftmax_small_log_probability_float[36]*_expanded": (
        "The graph takes the logarithm of 1 + 3e-8 in float32, or of 1 + 8e-18 in float64. Either "
        "sum is 1, so ONNX's own evaluator gives 0 too. LogSoftmax itself passes, and so does its "
        "expansion with Log1p."
    ),
    "logsoftmax_small_log_probability_float[36]*_expanded_ver18": "The same.",
    "attention_4d_causal_fp16_expanded": (
        "The expected values are rounded to float16 after each op. Without those roundings, "
        "2 of the 192 are two steps away."
    ),
}
"""Tests whose expected values qnnc does not give, by a pattern of their names."""

TOLERANCES = {"bernoulli*": 1, "dft_inverse*": 2e-7}
"""Absolute ones that replace the tests' own. The page says why."""

TEXT = """\
# ONNX ops

`python docs/make_onnx_ops.py` writes this page. A graph with other ops is refused, with all of
them listed. `outputs=` or `--output-names` can cut it before them.

## Imported ops

{ops}

## Types

| ONNX type | In qnnc |
|---|---|
| bool, integers of 8 to 64 bits, float32 | As they are |
| float16 | Computed in float32. Inputs and outputs stay float16, and only they, a Cast, QuantizeLinear and DequantizeLinear [round to it](onnx.md#float16-and-bfloat16). |
| bfloat16 | Held in float32, as inputs and outputs too. Only a Cast, QuantizeLinear and DequantizeLinear round to it. |
| int4, uint4, int2, uint2 | Held in int8 or uint8, as inputs and outputs too |
| float64 | [Computed in float64](#float64) |
| float8, float6, float4 | Held as [their bits](onnx.md#float8-float6-and-float4) in uint8, as inputs and outputs too |
| sequences, optional tensors | [Within a graph](control-flow.md#sequences), but not as its inputs or outputs |
| complex, strings | Refused |

### float64

Functions are built from float64 arithmetic, and are not tuned for speed.

| Ops | Error |
|---|---|
| Arithmetic, Mod, Floor, Ceil, Round | Exact, or rounded once |
| Exp, Log, Log1p, Sqrt, Tanh, Sigmoid, Erf | Within 6 units in the last place of NumPy's and Python's results |
| Pow | About 1e-13 of the result at most. A whole exponent below 64 multiplies, so 2^10 is exact. |
| Other activations, softmax, reductions, normalizations, MatMul, Gemm, Einsum | That of their formulas in float64 |
| Convolutions, average pools, LRN, Resize, RoiAlign, Sin, Cos, Tan, DFT, STFT | Refused |

## Limits

- A file older than opset 10 goes through [ONNX's converter](onnx.md#old-opsets-and-sparse-tensors).
  A model's own functions are inlined.
- A tensor has at most 2^31 - 1 elements.
- Axes, steps and Resize's scales must be constants. Shapes, pads and the ends of a slice may also
  [come from the data](control-flow.md#sizes-that-the-data-decides).
- A tensor whose shape the file fixes as empty can take part in shape ops, elementwise ops,
  reductions, softmax and matrix products.
- Pools and convolutions have 1 to 3 spatial axes.
- MatMul, Gemm and Einsum of float64 or of plain integers store all their terms before they sum
  them, so they suit only small matrices.
- Einsum multiplies its operands from left to right.
- Sin, Cos and Tan are accurate for angles of any size. Past 4096 they take float64 arithmetic.
- Mod of floats is exact.
- Pow of integers drops the fraction of the true power. A result that overflows has no meaning.
- Dropout does not train. BatchNormalization trains only with `training_mode`, from opset 14 on.
- Linear and cubic Resize of 8-bit or 16-bit integers rounds to nearest and saturates.
- QLinearMatMul takes a scale for each row of `a` and each column of `b`, and one for its output.
- [Attention](attention.md) computes in float32, and takes no quantized cache. That page lists the
  other forms that are refused.

## The backend

`qnnc.backend` implements `onnx.backend`. It compiles a model when it first runs, and again for new
shapes, or for new values of inputs that must be constants. Unlike `qnnc.compile`, it takes and
returns arrays of the types that NumPy lacks, given that the graph declares its outputs' types.

```python
import qnnc.backend

outputs = qnnc.backend.prepare(model, target="host", threads=2).run([x])
```

## ONNX's node tests

ONNX {version} has {total} node tests, and {imported} of them use only imported ops. On the target
`{target}`, **{passed} pass**, {refused} are refused with an `UnsupportedError`, and {differing} give other values
than they expect. `pytest tests/frontend/test_onnx_backend.py --all-workloads` holds both `reference` and
`host` to that. Two kinds have a wider tolerance than their own. Bernoulli's expect one draw of
NumPy's, so only their shapes and types count. The inverse DFT's expect 1.9e-7 where the true value,
and qnnc's, is 0.

### Other values

For these, the suite compares qnnc with ONNX Runtime instead, at each test's own tolerance.

| Tests | Why |
|---|---|
{disputes}

### Refused

`tests/data/refused-node-tests.json` names them.

| Why | Tests |
|---|--:|
{refusals}
"""  # noqa: E501


def op_table() -> str:
    rows = ["| Family | Standard ops | ONNX Runtime's ops |", "|---|---|---|"]
    for family, module in FAMILIES.items():
        ops = sorted(op for op, each in CONVERTERS.items() if each.__module__ == module.__name__)
        standard = ", ".join(op for op in ops if "." not in op)
        contributed = ", ".join(op.rpartition(".")[2] for op in ops if "." in op)
        rows.append(f"| {family} | {standard} | {contributed} |")
    return "\n".join(rows)


def node_tests() -> list[TestCase]:
    with warnings.catch_warnings():  # some expected values come from a division by zero
        warnings.simplefilter("ignore")
        return sorted(load_model_tests(kind="node"), key=short_name)


def short_name(case: TestCase) -> str:
    return case.name.removeprefix("test_")


def uses_imported_ops(case: TestCase) -> bool:
    assert case.model is not None
    return all(op_type_of(node) in CONVERTERS for node in with_inner_nodes(case.model.graph.node))


def is_disputed(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in DISPUTED)


def outcome(case: TestCase, target: str) -> str:
    """PASSED, DIFFERS, or the reason for a refusal."""
    assert case.model is not None and case.data_sets
    wider = (each for pattern, each in TOLERANCES.items() if fnmatchcase(short_name(case), pattern))
    tolerance = next(wider, case.atol)
    for inputs, expected in case.data_sets:
        try:
            actual = qnnc.backend.prepare(case.model, target=target).run(inputs)
        except UnsupportedError as error:
            reasons = (text for pattern, text in REASONS.items() if re.search(pattern, str(error)))
            return next(reasons, str(error))
        try:
            Runner.assert_similar_outputs(_arrays(expected), actual, case.rtol, tolerance)
        except AssertionError:
            return DIFFERS
    return PASSED


def _arrays(values: Iterable[Any]) -> list[Any]:
    return [
        numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else np.asarray(each)
        for each in values
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="host")
    target = parser.parse_args().target
    cases = node_tests()
    names: defaultdict[str, list[str]] = defaultdict(list)
    for case in filter(uses_imported_ops, cases):
        names[outcome(case, target)].append(short_name(case))
    imported = sum(map(len, names.values()))
    passed, differing = names.pop(PASSED), names.pop(DIFFERS, [])
    if unexplained := [name for name in differing if not is_disputed(name)]:
        raise SystemExit(f"wrong answers: {', '.join(unexplained)}")
    REFUSALS.write_text(json.dumps(names, indent=1, sort_keys=True) + "\n")
    PAGE.write_text(
        TEXT.format(
            ops=op_table(),
            version=onnx.__version__,
            total=len(cases),
            imported=imported,
            target=target,
            passed=len(passed),
            refused=sum(map(len, names.values())),
            differing=len(differing),
            disputes="\n".join(f"| `{pattern}` | {why} |" for pattern, why in DISPUTED.items()),
            refusals="\n".join(f"| {why} | {len(names[why])} |" for why in sorted(names)),
        )
    )


if __name__ == "__main__":
    main()
