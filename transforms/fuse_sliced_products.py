"""One batched product in place of a product for each slice.

Some exporters unroll attention over its heads. Rather than match one spelling of the slices, the
pass follows each element's index through them, and fuses if together they are a plain view.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qnnc.artifact.sizes import is_fixed
from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import Array, Shape, constant_value, dtype_of, shape_of
from qnnc.reference.interpreter import meaning
from qnnc.transforms.rewriting import Rewrite, Rule, rebuilt
from qnnc.transforms.worklist import apply_rules

Conversion = qnn.QuantizeOp | qnn.RequantizeOp | qnn.DequantizeOp
MatrixProduct = qnn.DenseOp | qnn.BatchMatmulOp


@dataclass(frozen=True)
class _Branch:
    """One input of the concatenate: a product of two matrices, converted and reshaped."""

    product: MatrixProduct
    conversions: list[Conversion]

    @staticmethod
    def of(value: SSAValue) -> "_Branch | None":
        conversions: list[Conversion] = []
        # With another user, the product would be computed twice.
        while value.has_one_use() and isinstance(op := value.owner, nn.ReshapeOp | Conversion):
            if isinstance(op, Conversion):
                conversions.insert(0, op)
            value = op.input
        product = value.owner
        if not value.has_one_use() or not isinstance(product, MatrixProduct):
            return None
        branch = _Branch(product, conversions)
        return branch if branch._is_one_matrix() else None

    @property
    def matrix(self) -> Shape:
        *rows, units = shape_of(self.product.result)
        return prod(rows), units

    def _is_one_matrix(self) -> bool:
        """Whether every vector of parameters lies along the rows or the columns of `matrix`."""
        rows, units = self.matrix
        if prod(shape_of(self.product.weights)[:-2]) != 1:
            return False
        if prod(shape_of(self.product.input_zero_point)) not in (1, rows):
            return False
        return all(
            each.channel_axis is None
            or (_axis_from_back(each), shape_of(each.result)[each.channel_axis :])
            in ((-1, (units,)), (-2, (rows, units)))
            for each in self.conversions
        )

    def is_like(self, other: "_Branch") -> bool:
        ours, theirs = self.product, other.product
        return (
            ours.name == theirs.name
            and (ours.operand_types[::2], ours.result.type)
            == (theirs.operand_types[::2], theirs.result.type)
            and qnn.are_known_equal(ours.input_zero_point, theirs.input_zero_point)
            and qnn.are_known_equal(ours.weight_zero_point, theirs.weight_zero_point)
            and _are_alike(self.conversions, other.conversions)
        )


@dataclass(frozen=True)
class _Part:
    """An operand of one branch, as elements of a larger tensor."""

    whole: SSAValue
    moves: list[Operation]
    conversions: list[Conversion]

    @staticmethod
    def of(value: SSAValue) -> "_Part | None":
        moves: list[Operation] = []
        conversions: list[Conversion] = []
        while True:
            op = value.owner
            if isinstance(op, Conversion) and op.channel_axis is None:
                conversions.insert(0, op)
            elif isinstance(op, nn.ReshapeOp | nn.TransposeOp):
                moves.insert(0, op)
            elif (isinstance(op, nn.SliceOp) and op.where is None) or (
                isinstance(op, nn.GatherOp) and constant_value(op.indices) is not None
            ):
                return _Part(op.input, [op, *moves], conversions)
            else:
                return None
            value = op.input

    def follow(self, indices: Array) -> Array:
        for move in self.moves:
            others = (constant_value(operand) for operand in move.operands[1:])
            indices = np.asarray(meaning(move, indices, *others))
        return indices


@dataclass(frozen=True)
class _View:
    """All the branches' matrices: `whole`, converted, reshaped to `shape` and then transposed."""

    whole: SSAValue
    conversions: list[Conversion]
    shape: Shape
    permutation: list[int]

    @staticmethod
    def of(operands: Sequence[SSAValue], matrix: Shape) -> "_View | None":
        parts = [part for part in map(_Part.of, operands) if part is not None]
        if len(parts) < len(operands):
            return None
        whole, conversions = parts[0].whole, parts[0].conversions
        if not all(p.whole is whole and _are_alike(p.conversions, conversions) for p in parts):
            return None
        if not is_fixed(*shape_of(whole)) or prod(shape_of(whole)) != len(parts) * prod(matrix):
            return None
        indices = np.arange(prod(shape_of(whole)), dtype=np.int32).reshape(shape_of(whole))
        stacked = np.stack([part.follow(indices).reshape(matrix) for part in parts])
        for order in ((0, 1, 2), (0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)):
            ordered = stacked.transpose(order)
            if np.array_equal(ordered.ravel(), indices.ravel()):
                return _View(whole, conversions, ordered.shape, np.argsort(order).tolist())
        return None


def fuse(op: nn.ConcatenateOp | qnn.ConcatenateOp, rewrite: Rewrite) -> SSAValue | None:
    branches = [branch for branch in map(_Branch.of, op.inputs) if branch is not None]
    if len(branches) < len(op.inputs) or len({input.type for input in op.inputs}) > 1:
        return None
    if not all(branch.is_like(branches[0]) for branch in branches):
        return None
    if isinstance(op, qnn.ConcatenateOp) and not all(
        source.is_known_to_equal(op.sources[0]) for source in op.sources
    ):
        return None

    product, (rows, units) = branches[0].product, branches[0].matrix
    matrices = (rows, shape_of(product.input)[-1]), shape_of(product.weights)[-2:]
    inputs = _stack([branch.product.input for branch in branches], matrices[0])
    weights = _stack([branch.product.weights for branch in branches], matrices[1])
    if inputs is None or weights is None:
        return None
    if not isinstance(inputs, _View) and not isinstance(weights, _View):
        return None

    is_dense = isinstance(product, qnn.DenseOp)
    operands = (
        _emit_stack(inputs, matrices[0], (0, 1, 2), rewrite, product),
        product.input_zero_point,
        _emit_stack(weights, matrices[1], (0, 2, 1) if is_dense else (0, 1, 2), rewrite, product),
        product.weight_zero_point,
    )
    result = rewrite.emit(qnn.BatchMatmulOp(*operands, dtype_of(product.result)), product)
    assert shape_of(result) == (len(branches), rows, units)
    result = _convert(result, branches[0].conversions, rewrite)
    if isinstance(op, qnn.ConcatenateOp) and not op.sources[0].is_known_to_equal(op.to):
        rounding = op.rounding.data
        result = rewrite.emit(qnn.RequantizeOp(result, op.sources[0], op.to, rounding=rounding), op)
    return _join(result, op, rewrite)


def _stack(operands: Sequence[SSAValue], matrix: Shape) -> _View | SSAValue | Array | None:
    """The operands of all the branches: a view, one matrix that they share, or a constant."""
    if (view := _View.of(operands, matrix)) is not None:
        return view
    if all(operand is operands[0] for operand in operands):
        return operands[0]
    # Folding has already cut a constant into its slices.
    constants = [each for each in map(constant_value, operands) if each is not None]
    if len(constants) < len(operands):
        return None
    return np.stack([constant.reshape(matrix) for constant in constants])


def _emit_stack(
    stack: _View | SSAValue | Array,
    matrix: Shape,
    permutation: Shape,
    rewrite: Rewrite,
    origin: Operation,
) -> SSAValue:
    if isinstance(stack, _View):
        value, shape = _convert(stack.whole, stack.conversions, rewrite), stack.shape
        permutation = tuple(stack.permutation[axis] for axis in permutation)
    else:
        value = stack if isinstance(stack, SSAValue) else rewrite.constant(stack)
        shape = (-1, *matrix)
    value = rewrite.emit(nn.ReshapeOp(value, shape), origin)
    return rewrite.emit(nn.TransposeOp(value, permutation), origin)


def _join(
    stacked: SSAValue, op: nn.ConcatenateOp | qnn.ConcatenateOp, rewrite: Rewrite
) -> SSAValue:
    """Arrange the branches' results, which lie one after another, as `op` does."""
    part = shape_of(op.inputs[0])
    outer = prod(part[: op.axis.value.data])
    if outer != 1:
        stacked = rewrite.emit(nn.ReshapeOp(stacked, (len(op.inputs), outer, -1)), op)
        stacked = rewrite.emit(nn.TransposeOp(stacked, (1, 0, 2)), op)
    return rewrite.emit(nn.ReshapeOp(stacked, shape_of(op.result)), op)


def _convert(value: SSAValue, conversions: Sequence[Conversion], rewrite: Rewrite) -> SSAValue:
    for each in conversions:
        new = rebuilt(each, [value, *each.operands[1:]], shape_of(value), dtype_of(each.result))
        axis = _axis_from_back(each)
        new.axis = None if axis is None else IntegerAttr(axis + len(shape_of(value)), i64)
        value = rewrite.emit(new, each)
    return value


def _axis_from_back(op: Conversion) -> int | None:
    return None if op.channel_axis is None else op.channel_axis - len(shape_of(op.result))


def _are_alike(ours: Sequence[Conversion], theirs: Sequence[Conversion]) -> bool:
    def form(op: Conversion) -> object:
        return op.name, len(op.operands), _axis_from_back(op), op.properties.get("rounding")

    return list(map(form, ours)) == list(map(form, theirs)) and all(
        all(map(qnn.are_known_equal, first.operands[1:], second.operands[1:]))
        for first, second in zip(ours, theirs, strict=True)
    )


@dataclass(frozen=True)
class FuseSlicedProducts(ModulePass):
    """Replace a concatenate of products of slices by one `batch_matmul` and one `requantize`.

    The branches must have equal parameters, and their slices must tile a tensor in order.
    """

    name = "fuse-sliced-products"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_rules(op, [Rule(nn.ConcatenateOp | qnn.ConcatenateOp, fuse)])
