"""The log of measured times that `qnnc tune` writes. docs/files.md has the format."""

import json
import re
from collections import defaultdict
from io import BytesIO, TextIOWrapper
from logging import getLogger
from math import inf
from pathlib import Path
from typing import Any

from qnnc.artifact.sizes import NEAR
from qnnc.dialects.tensors import constant_value, dtype_of, shape_of
from qnnc.errors import QnncError
from qnnc.lowering.implementations.contraction import Contraction, Depthwise
from qnnc.lowering.ir.nest import Nest

VERSION = 1

Times = dict[str, dict[str, float]]
"""Microseconds, by workload and then by choice."""

_log = getLogger("qnnc")


def workload(nest: Nest) -> str:
    """What decides a reduction's speed: its loops, and the types and accesses of its operands."""
    product = Contraction.match(nest) or Depthwise.match(nest)
    dtypes = (product.lhs_dtype, product.rhs_dtype) if product else ()
    operands = [
        f"{'constant ' * (constant_value(each.value) is not None)}{dtype}"
        f"{list(shape_of(each.value))} at ({', '.join(map(str, each.indices))})"
        for each, dtype in zip(nest.inputs, dtypes, strict=False)
    ]
    result = f"{dtype_of(nest.element_type)}{list(nest.shape)} over {list(nest.reduction)}"
    return re.sub(f"{NEAR}[0-9]+", "", "; ".join([result, *operands]))


def format_record(target: str, workload: str, choice: str, microseconds: float) -> str:
    fields = {"version": VERSION, "target": target, "workload": workload, "choice": choice}
    return json.dumps({**fields, "microseconds": round(microseconds, 2)})


def read_log(path: str, target: str) -> Times:
    """The best time of each choice. A damaged line is reported and skipped."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise QnncError(f"cannot read {path}: {error.strerror or error}") from None
    # PowerShell writes UTF-16, and Notepad may put a byte-order mark first.
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    times: Times = defaultdict(dict)
    for number, line in enumerate(TextIOWrapper(BytesIO(data), encoding, "replace"), 1):
        match _parse(line):
            case {"version": int(version)} if version > VERSION:
                raise QnncError(f"{path}:{number} has format version {version}; upgrade qnnc")
            case {
                "version": 1,
                "target": str(name),
                "workload": str(key),
                "choice": str(chosen),
                "microseconds": float(time) | int(time),
            } if 0 <= time < inf:
                if name == target:
                    times[key][chosen] = min(time, times[key].get(chosen, inf))
            case _ if line.strip():
                _log.warning("%s:%d is not a tuning record, and is skipped", path, number)
    return dict(times)


def _parse(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
