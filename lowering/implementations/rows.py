"""The reduction of whole rows, with vectors along each row, or across rows that lie side by side.

It takes the steps in a split sum's order, so it applies to those, and where order makes no odds.
"""

from collections.abc import Iterator
from dataclasses import replace

from xdsl.dialects import arith
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineConstantExpr
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import estimate, is_fixed, may_hold
from qnnc.codegen.targets import Target
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.implementations.loops import SCALAR_OPS_PER_TASK
from qnnc.lowering.implementations.record import ChainRows, Implementation, Option
from qnnc.lowering.ir.affine import position
from qnnc.lowering.ir.bodies import joined_element, yielded
from qnnc.lowering.ir.generics import Access
from qnnc.lowering.ir.nest import Nest
from qnnc.lowering.ir.split_sums import LANES
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import vectors
from qnnc.lowering.kernels.blocks import Blocking, Grid, LayerBlock
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.epilogue import vectorize_epilogue
from qnnc.lowering.kernels.layers import Layer, Reduction
from qnnc.lowering.kernels.plane import Plane
from qnnc.lowering.kernels.reductions import Load, Reducer, fold_lanes

NAME = "rows"

_LANES_ACROSS = 16  # a cache line of floats
_UNCACHED_LENGTH = 4096  # then two lines at once are quicker, as memory sends them in pairs
_FEWEST_ACROSS = 4


def keeps_result(nest: Nest) -> bool:
    """Whether taking it by rows does. The one exception is the sign of a zero that is the largest
    or the smallest by a comparison.
    """
    rounds = isinstance(yielded(nest.body).owner, arith.AddfOp | arith.MulfOp)
    is_joined = joined_element(nest.body) is not None
    return len(nest.reduction) == 1 and is_joined and (nest.is_split or not rounds)


def reads_runs(nest: Nest, access: Access) -> bool:
    """Whether the reduction goes along the tensor's last axis of more than one element."""
    moving = [index for index in access.indices if not isinstance(index, AffineConstantExpr)]
    return bool(moving) and position(moving[-1]) == len(nest.shape)


def reads_any_run(nest: Nest) -> bool:
    pairs = zip(nest.inputs, nest.body.args, strict=False)
    return any(reads_runs(nest, each) for each, read in pairs if read.first_use)


def row_options(nest: Nest, target: Target) -> Iterator[Option]:
    is_row = keeps_result(nest) and nest.shape[-1:] == (1,)
    if is_row and may_hold(nest.reduction[0] - LANES) and (nest.is_split or reads_any_run(nest)):
        yield Option(0, Choice(NAME))


def checked_reduction(layer: Layer) -> Reduction:
    if layer.reduction is None or not keeps_result(layer.reduction.nest):
        raise PassFailedException(
            f"{NAME} would change the order of this reduction, and its result"
        )
    return layer.reduction


def _divide(layer: Layer, target: Target, chain_rows: ChainRows) -> Grid:
    reduction = checked_reduction(layer)
    across = None if chain_rows else _loop_across(layer, reduction)
    length = estimate(reduction.nest.reduction[0])
    wide = _LANES_ACROSS * (2 if length >= _UNCACHED_LENGTH else 1)
    columns, lanes = ((), 1) if across is None else ((across,), wide)
    rows = chain_rows or tuple(dim for dim in range(len(layer.shape)) if dim != across)
    work = reduction.cost * length * lanes
    height = max(1, SCALAR_OPS_PER_TASK // work)
    return Grid(Blocking(Plane(layer.shape, rows, columns), height, lanes, lanes))


def _loop_across(layer: Layer, reduction: Reduction) -> int | None:
    """The loop whose rows lie side by side, if the elements of one row do not."""

    def is_dense(dim: int) -> bool:
        return all(stream.stride(dim) in (0, 1) for stream in reduction.streams)

    streams = [*reduction.streams, *layer.epilogue.streams]
    if is_dense(len(layer.shape)) or any(stream.offset.terms for stream in streams):
        return None
    wide = (
        dim for dim, size in enumerate(layer.shape) if is_fixed(size) and size >= _FEWEST_ACROSS
    )
    return next(filter(is_dense, wide), None)


def _vectorize(code: Code, block: LayerBlock) -> None:
    reduction, plane = checked_reduction(block.layer), block.plane

    def along(dim: int, lanes: int) -> Load:
        return lambda stream, at: vectors.load(code, stream.buffer, at, stream.stride(dim), lanes)

    def results(row: Index, column: Index, lanes: int) -> SSAValue:
        starts = [plane.offset(stream, row, column) for stream in reduction.streams]
        if plane.columns:
            reducer = Reducer(code, reduction, starts, along(plane.columns[-1], lanes))
            return reducer.across_in_runs(lanes)
        reducer = Reducer(code, reduction, starts, along(len(plane.shape), LANES))
        total = fold_lanes(code, reduction.body, reducer.whole_runs(LANES))
        return replace(reducer, load=along(len(plane.shape), 1)).rest(total)

    vectorize_epilogue(code, block, results)


ROWS = Implementation(
    name=NAME, priority=1, options=row_options, divide=_divide, vectorize=_vectorize
)
