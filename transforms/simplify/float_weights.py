"""The float matrices that a model with packed weights has left, such as a decoder's head.

Packed too, they take 16 bits where that is exact, and an embedding shares them.
"""

from functools import partial

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import FLOAT16, FLOAT32, Array, constant_value, dtype_of
from qnnc.transforms.packed_operands import PackedMatrix
from qnnc.transforms.rewriting import Rewrite, Rule
from qnnc.transforms.worklist import apply_rules

_LARGE = 2**16


def _large_matrix(value: SSAValue) -> Array | None:
    array = constant_value(value)
    if array is None or array.ndim != 2 or array.size < _LARGE:
        return None
    return array if array.dtype in (FLOAT16, FLOAT32) else None


def _table(op: nn.GatherOp) -> Array | None:
    return None if op.axis.value.data % 2 else _large_matrix(op.input)


def _equal_one(matrix: Array, others: list[Array]) -> Array | None:
    """By their bits as float32, which tell 0 from -0."""
    alike = (each for each in others if each.shape == matrix.shape)
    return next((each for each in alike if np.array_equal(_bits(each), _bits(matrix))), None)


def _bits(matrix: Array) -> Array:
    return np.asarray(matrix, FLOAT32).view(np.uint32)


def _pack_weights(tables: list[Array], op: nn.DenseOp, rewrite: Rewrite) -> SSAValue | None:
    if (weights := _large_matrix(op.weights)) is None:
        return None
    if _equal_one(weights, tables) is None and not np.array_equal(weights.astype(FLOAT16), weights):
        return None
    matrix = PackedMatrix.of_floats(weights)
    return matrix and matrix.product(partial(rewrite.emit, origin=op), rewrite.constant, op.input)


def _pack_table(weights: list[Array], op: nn.GatherOp, rewrite: Rewrite) -> SSAValue | None:
    shared = None if (table := _table(op)) is None else _equal_one(table, weights)
    if shared is None or (matrix := PackedMatrix.of_floats(shared)) is None:
        return None
    rows = matrix.rows(partial(rewrite.emit, origin=op), rewrite.constant, op.indices)
    return rewrite.emit(nn.CastOp(rows, dtype_of(op.result)), op)


def pack_floats(module: ModuleOp) -> None:
    ops = list(module.walk())
    if not any(isinstance(op, qnn.PackedDenseOp) for op in ops):
        return
    found = (_table(op) for op in ops if isinstance(op, nn.GatherOp))
    tables = [each for each in found if each is not None]
    found = (_large_matrix(op.weights) for op in ops if isinstance(op, nn.DenseOp))
    weights = [each for each in found if each is not None]
    rules = (
        Rule(nn.DenseOp, partial(_pack_weights, tables)),
        Rule(nn.GatherOp, partial(_pack_table, weights)),
    )
    if weights:
        apply_rules(module, rules)
