"""Recognising the attention that exporters spell out, in a decoder.

As written, a step transposes, scales and packs each whole cache, to multiply it by a single row.
`nn.attention` reads a cache once, where it lies. A sheet is the matrix of a tensor's last two axes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from math import prod
from typing import NamedTuple

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.passes import ModulePass

from qnnc.artifact.sizes import is_fixed, unit_of
from qnnc.artifact.steering import TOKENS
from qnnc.dialects import nn
from qnnc.dialects.base import with_extent
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import FLOAT32, Shape, scalar_value, shape_of
from qnnc.transforms.caches import past_of, presents
from qnnc.transforms.rewriting import Rewrite, Rule
from qnnc.transforms.worklist import apply_rules

_SWAMPS_A_SCORE = -1e30
"""Adding so much gives the same as selecting it."""
_FACTORS = 2.0**-20, 2.0**20
"""Moving one of these from the keys to their product cannot make a model overflow."""


@dataclass(frozen=True)
class FuseAttention(ModulePass):
    """In a model that appends to a cache, make `softmax(q k + mask) v` one `nn.attention`.

    Each concatenation that gives a cache to attention then becomes an `nn.append`.
    """

    name = "fuse-attention"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (program := Program(op)).stage == "qnn" and presents(program):
            apply_rules(op, [Rule(nn.BatchMatmulOp, _fuse), Rule(nn.ConcatenateOp, _append)])


def _append(op: nn.ConcatenateOp, rewrite: Rewrite) -> SSAValue | None:
    is_attended = any(isinstance(use.operation, nn.AttentionOp) for use in op.result.uses)
    if not is_attended or not isinstance(past := past_of(op.result), BlockArgument):
        return None
    start = rewrite.emit(_position(shape_of(past)[TOKENS]), op)
    return rewrite.emit(nn.AppendOp(past, op.inputs[1], start, shape_of(op.result)[TOKENS]), op)


def _position(size: int) -> nn.SizesOp:
    return nn.SizesOp(np.array(size, object), np.dtype(np.int32))


class _Mask(NamedTuple):
    scores: Shape
    term: SSAValue
    """What is added to the scores."""
    keeps: SSAValue | None = None
    """If there is one, nothing is added where it holds."""


class _Scores(NamedTuple):
    product: nn.BatchMatmulOp
    scale: float = 1
    masks: tuple[_Mask, ...] = ()


def _fuse(op: nn.BatchMatmulOp, rewrite: Rewrite) -> SSAValue | None:
    softmax = _softmax_behind(op.input)
    if softmax is None or (scores := _scores_behind(softmax.input)) is None:
        return None
    queries, (transposed, factor) = scores.product.input, _unscaled(scores.product.weights)
    keys, values = _keys_behind(transposed), _unrepeated(op.weights)
    if len(shape_of(values)) != 4 or not all(map(_pairs_sheets, (op, scores.product))):
        return None
    (batch, groups, count, width), (*_, tokens, depth) = shape_of(values), shape_of(queries)
    heads = unit_of(_sheets(queries))[0] // unit_of(batch)[0]
    if (
        (_sheets(queries), _sheets(keys or transposed)) != (batch * heads, batch * groups)
        or not is_fixed(groups, depth, width)
        or max(depth, width) > nn.AttentionOp.MOST_FEATURES
        or any(mask.scores != (batch, heads, tokens, count) for mask in scores.masks)
    ):
        return None

    emit = partial(rewrite.emit, origin=op)
    if keys is None:
        transposed = emit(nn.ReshapeOp(transposed, (batch, groups, depth, count)))
        keys = emit(nn.TransposeOp(transposed, (0, 1, 3, 2)))
    zero, no_sink = (rewrite.constant(np.array(each, FLOAT32)) for each in (0, -np.inf))
    terms = [
        emit(nn.SelectOp(mask.keeps, zero, mask.term)) if mask.keeps else mask.term
        for mask in scores.masks
    ]
    attention = nn.AttentionOp(
        emit(nn.ReshapeOp(queries, (batch, heads, tokens, depth))),
        emit(nn.ReshapeOp(keys, (batch, groups, count, depth))),
        values,
        *(emit(_position(each)) for each in (0, count)),
        no_sink,
        reduce(lambda *both: emit(nn.AddOp(*both)), terms) if terms else None,
        scale=scores.scale * factor,
    )
    return emit(nn.ReshapeOp(emit(attention), shape_of(op.result)))


def _softmax_behind(shares: SSAValue) -> nn.SoftmaxOp | None:
    """If it is along the rows, and nothing else reads it."""
    *_, shares = steps = [*_regroupings(shares)]
    op, readers = shares.owner, 1
    if not all(each.has_one_use() for each in steps):
        return None
    if isinstance(op, nn.SelectOp) and _zeroes_nans(op):
        shares, readers = op.otherwise, 3
    if not isinstance(op := shares.owner, nn.SoftmaxOp) or shares.uses.get_length() != readers:
        return None
    return op if op.reduced_axis == len(shape_of(shares)) - 1 else None


def _zeroes_nans(op: nn.SelectOp) -> bool:
    """PyTorch gives zeros that way for a query that sees no key, as `nn.attention` does."""
    is_nan, shares = op.condition.owner, op.otherwise
    return (
        isinstance(is_nan, nn.EqualOp)
        and isinstance(is_number := is_nan.lhs.owner, nn.EqualOp)
        and tuple(is_number.operands) == (shares, shares)
        and _number(is_nan.rhs) == _number(op.chosen) == 0
        and shares.type == op.result.type
    )


def _scores_behind(value: SSAValue) -> _Scores | None:
    *_, value = steps = [*_regroupings(value)]
    op, (unscaled, factor) = value.owner, _scaling(value) or (None, 1)
    if not all(each.has_one_use() for each in steps):
        return None
    if isinstance(op, nn.BatchMatmulOp):
        return _Scores(op)
    if unscaled and (scores := _scores_behind(unscaled)) and not scores.masks:
        return scores._replace(scale=scores.scale * factor)
    for unmasked, *mask in _maskings(value):
        if unmasked.type == value.type and (scores := _scores_behind(unmasked)):
            return scores._replace(masks=(*scores.masks, _Mask(shape_of(value), *mask)))
    return None


def _maskings(value: SSAValue) -> Iterator[tuple[SSAValue, ...]]:
    """Each way to read it as some scores, and the operands of a `_Mask`."""
    if isinstance(op := value.owner, nn.AddOp):
        yield from ((op.lhs, op.rhs), (op.rhs, op.lhs))
    elif isinstance(op, nn.SelectOp) and (_number(op.otherwise) or 0) <= _SWAMPS_A_SCORE:
        yield op.chosen, op.otherwise, op.condition


def _scaling(value: SSAValue) -> tuple[SSAValue, float] | None:
    """A tensor and a number, whose product it is."""
    if isinstance(op := value.owner, nn.MulOp | nn.DivideOp):
        is_divided = isinstance(op, nn.DivideOp)
        for tensor, other in [(op.lhs, op.rhs), (op.rhs, op.lhs)][: 2 - is_divided]:
            number = _number(other) or 0
            if _FACTORS[0] <= number <= _FACTORS[1] and tensor.type == value.type:
                return tensor, 1 / number if is_divided else number
    return None


def _unscaled(value: SSAValue) -> tuple[SSAValue, float]:
    return _scaling(value) or (value, 1)


def _keys_behind(transposed: SSAValue) -> SSAValue | None:
    *_, transposed = _regroupings(transposed)
    last = len(shape_of(transposed)) - 1
    if isinstance(op := transposed.owner, nn.TransposeOp):
        is_swap = op.permutation.get_values() == (*range(last - 1), last, last - 1)
        return _unrepeated(op.input) if is_swap else None
    return None


def _unrepeated(value: SSAValue) -> SSAValue:
    """Where heads share their keys and values, exporters repeat each sheet for all of them."""
    *_, value = _regroupings(value)
    if isinstance(op := value.owner, nn.BroadcastOp) and len(shape := shape_of(value)) == 5:
        *_, shared = _regroupings(op.input)
        return shared if shape_of(op.input) == with_extent(shape, 2, 1) else value
    return value


def _regroupings(value: SSAValue) -> Iterator[SSAValue]:
    """Itself, and each tensor behind it that has the same sheets on other axes."""
    yield value
    while isinstance(op := value.owner, nn.ReshapeOp):
        if shape_of(op.input)[-2:] != shape_of(value)[-2:]:
            return
        yield (value := op.input)


def _pairs_sheets(op: nn.BatchMatmulOp) -> bool:
    return shape_of(op.input)[:-2] == shape_of(op.weights)[:-2]


def _sheets(value: SSAValue) -> int:
    return prod(shape_of(value)[:-2])


def _number(value: SSAValue) -> float | None:
    return None if (scalar := scalar_value(value)) is None else scalar.item()
