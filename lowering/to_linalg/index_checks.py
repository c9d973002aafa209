"""`nn.check_indices`. Each becomes a reduction, and `main` returns their results in one vector.

The module's `qnnc.index_ranges` lists each check's node and range, and `qnnc.stray_indices` gives
the vector's type. artifact/index_ranges.py says what the vector means. A steered plan instead
checks each result as soon as it has it.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from qnnc.artifact.index_ranges import IndexRange
from qnnc.artifact.sizes import parse_size, unmarked
from qnnc.dialects import nn
from qnnc.dialects.base import require
from qnnc.dialects.program import NODE, Program
from qnnc.dialects.tensors import ACCUMULATORS, DType, dtype_of, tensor_type
from qnnc.lowering.ir.expressions import Expr, Read, maximum, where
from qnnc.lowering.ir.size_values import with_own_names
from qnnc.lowering.to_linalg.emitter import Emitter, lower
from qnnc.lowering.to_linalg.reductions import reduce

_RANGES, _TYPE = "qnnc.index_ranges", "qnnc.stray_indices"
_WIDEST_JOIN = 6  # with the sizes and the result, the 8 buffers that any WebGPU device binds


@lower.register
def check_indices(op: nn.CheckIndicesOp, emitter: Emitter) -> Expr:
    return emitter[op.indices]


def report_stray_indices(
    program: Program, ops: Sequence[Operation], emitter: Emitter
) -> list[SSAValue]:
    """The vector, if there is a check among `ops`. They must have been lowered."""
    checks = [op for op in ops if isinstance(op, nn.CheckIndicesOp)]
    if not checks:
        return []
    dtype = np.result_type(np.int32, *(dtype_of(op.indices) for op in checks))
    strays = [_stray_index(op, dtype, emitter) for op in checks]

    symbols, attributes = program.symbols, program.module.attributes
    attributes[_TYPE] = tensor_type([len(checks)], dtype)
    attributes[_RANGES] = ArrayAttr(
        ArrayAttr(
            StringAttr(text)
            for text in (
                op.range.node,
                *(str(unmarked(with_own_names(end, symbols))) for end in op.ends),
            )
        )
        for op in checks
    )
    return [emitter.tensor(_joined(strays, replace(emitter, attributes={})))]


def reported_ranges(program: Program) -> tuple[IndexRange, ...]:
    """One for each element of the vector."""
    listed = program.module.attributes.get(_RANGES, ArrayAttr(()))
    require(isinstance(listed, ArrayAttr), f"{_RANGES} must be a list")
    assert isinstance(listed, ArrayAttr)
    return tuple(map(_read_range, listed))


def reported_dtype(program: Program) -> DType:
    type, count = program.module.attributes.get(_TYPE), len(reported_ranges(program))
    dtype = next((each for each in ACCUMULATORS if type == tensor_type([count], each)), None)
    require(dtype is not None, f"{_TYPE} must be a tensor of {count} i32 or i64")
    assert dtype is not None
    return dtype


def _read_range(listed: Attribute) -> IndexRange:
    fields = list(listed) if isinstance(listed, ArrayAttr) else []
    texts = [each.data for each in fields if isinstance(each, StringAttr)]
    require(len(texts) == len(fields) == 3, f"each of {_RANGES} is a node's name and two sizes")
    node, *ends = texts
    return IndexRange(node, *(str(parse_size(end)) for end in ends))


def _stray_index(op: nn.CheckIndicesOp, dtype: DType, emitter: Emitter) -> Expr:
    indices = emitter[op.indices]
    attributes = {key: op.attributes[key] for key in {NODE} & op.attributes.keys()}
    emitter = replace(emitter, attributes=attributes)
    if isinstance(indices, Read) and isinstance(indices.value.owner, Operation):
        # At the end of `main`, it would keep the indices in the arena until then.
        emitter = replace(emitter, builder=Builder(InsertPoint.after(indices.value.owner)))
    return largest_stray(op, dtype, emitter)


def largest_stray(op: nn.CheckIndicesOp, dtype: DType, emitter: Emitter) -> Expr:
    """As an unsigned number, in a vector of one."""
    indices = emitter[op.indices]
    flat = emitter.reshape(indices, (prod(indices.shape),)).astype(dtype)
    first, last = (emitter.size(end, dtype) for end in op.ends)
    unsigned = np.dtype(f"u{dtype.itemsize}")
    strays = where(flat < first, flat, where(flat > last, flat, 0)).astype(unsigned)
    return reduce(emitter, strays, [0], np.zeros((), unsigned), maximum)


def _joined(vectors: Sequence[Expr], emitter: Emitter) -> Expr:
    if len(vectors) == 1:
        return vectors[0]
    if len(vectors) > _WIDEST_JOIN:
        starts = range(0, len(vectors), _WIDEST_JOIN)
        groups = [_joined(vectors[start : start + _WIDEST_JOIN], emitter) for start in starts]
        return _joined(groups, emitter)
    *starts, length = np.cumsum([0, *(each.shape[0] for each in vectors)]).tolist()
    return emitter.assemble((length,), vectors, [(start,) for start in starts], (1,))
