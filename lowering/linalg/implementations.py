"""The ways to compute a nest, and the pass that chooses among them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from logging import getLogger
from math import inf, prod

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.instructions import DotProduct
from qnnc.codegen.targets import Target
from qnnc.dialects.program import Program
from qnnc.dialects.sizes import is_fixed
from qnnc.dialects.tensors import dtype_of
from qnnc.lowering.linalg.contraction import Contraction, Depthwise
from qnnc.lowering.linalg.narrow_sums import narrow_sum_options
from qnnc.lowering.linalg.tiles import (
    INSTRUCTION,
    Option,
    Problem,
    instructions_for,
    stored_rhs,
    tile_options,
)
from qnnc.lowering.linalg.tuning_log import Times, choice, read_log, workload
from qnnc.lowering.linalg.winograd import winograd_options
from qnnc.lowering.nest import Nest, generics
from qnnc.lowering.stages import commit_to_target, require_stage

IMPLEMENTATION = "implementation"
DOT_PRODUCT = "dot-product"
NARROW_SUMS = "narrow-sums"
WINOGRAD = "winograd"
DEPTHWISE = "depthwise"
LOOPS = "loops"
ROWS = "rows"
"""This one is not chosen. The lowering asks for it, because it fixes the order of a float sum."""
ROW_LANES = 16

_MAX_DEPTHWISE_TAPS = 2048  # a vector of weights for each is on the stack
_NEARLY_AS_FAST = 1.03


@dataclass(frozen=True)
class Implementation:
    name: str
    priority: int
    options: Callable[[Nest, Target], Iterable[Option]]
    """None if it does not apply."""


def is_depthwise(nest: Nest) -> bool:
    return uses(nest, DEPTHWISE)


def uses(nest: Nest, implementation: str) -> bool:
    return nest.attributes.get(IMPLEMENTATION) == StringAttr(implementation)


def instruction_of(nest: Nest, target: Target) -> DotProduct:
    name = nest.attributes.get(INSTRUCTION)
    return target.find_instruction(name.data if isinstance(name, StringAttr) else str(name))


def _dot_product_options(nest: Nest, target: Target) -> Iterator[Option]:
    contraction = Contraction.match(nest)
    if contraction is None or contraction.depth is None or not contraction.runs_fit:
        return
    lhs, rhs = contraction.lhs_dtype, contraction.rhs_dtype
    # An instruction on wider types is there only for what those on narrower ones cannot do.
    for _, alike in groupby(instructions_for(lhs, rhs, target), lambda each: each.lhs):
        problem = Problem.of(contraction)
        options = [
            option
            for each in alike
            for option in tile_options(
                problem._replace(rhs=stored_rhs(contraction, each)), each, target
            )
        ]
        if options:
            yield from options
            return


def _depthwise_options(nest: Nest, target: Target) -> Iterator[Option]:
    depthwise = Depthwise.match(nest)
    if depthwise is None or dtype_of(nest.element_type) == np.int64:
        return
    channels, taps = nest.shape[depthwise.channel], prod(nest.reduction)
    if not is_fixed(channels, taps) or taps > _MAX_DEPTHWISE_TAPS:
        return
    for each in instructions_for(depthwise.lhs_dtype, depthwise.rhs_dtype, target):
        if each.rows == 1 and channels >= each.lanes:
            padded = channels + -channels % depthwise.register_channels(each)
            multiplies = padded // each.lanes * -(-taps // each.depth)
            yield Option(multiplies * each.cycles, {INSTRUCTION: StringAttr(each.name)})


IMPLEMENTATIONS = (
    Implementation(DOT_PRODUCT, 10, _dot_product_options),
    Implementation(NARROW_SUMS, 10, narrow_sum_options),
    Implementation(WINOGRAD, 10, winograd_options),
    Implementation(DEPTHWISE, 5, _depthwise_options),
    Implementation(LOOPS, 0, lambda nest, target: [Option(0, {})]),
)


def ranked_options(nest: Nest, target: Target, exclude: Sequence[str] = ()) -> list[Option]:
    """By priority, and at equal priority by modelled time. Each names its implementation."""
    options = [
        (each.priority, Option(cycles, {IMPLEMENTATION: StringAttr(each.name), **attributes}))
        for each in IMPLEMENTATIONS
        if each.name not in exclude
        for cycles, attributes in each.options(nest, target)
    ]
    return [option for _, option in sorted(options, key=lambda pair: (-pair[0], pair[1].cycles))]


def _nearly_best(ranked: Sequence[Option]) -> Iterator[Option]:
    best = ranked[0].cycles
    return takewhile(lambda each: best <= each.cycles <= best * _NEARLY_AS_FAST, ranked)


def undecided(program: Program) -> Iterator[tuple[GenericOp, Nest]]:
    for generic in generics(program.main.body.block):
        nest = Nest.of(generic)
        if nest.is_reduction and IMPLEMENTATION not in nest.attributes:
            yield generic, nest


@dataclass(frozen=True)
class SelectImplementations(ModulePass):
    """Mark each reduction with the best implementation that applies to it.

    Plain loops apply to everything. `exclude` takes implementations out of the competition, and
    what the log at `tuning` has measured outranks the rest.
    """

    name = "select-implementations"

    target: str | None = None
    exclude: tuple[str, ...] = ()
    tuning: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_stage(program, "linalg", self)
        target = commit_to_target(program, self.target)
        optional = [each.name for each in IMPLEMENTATIONS if each.name != LOOPS]
        if not set(self.exclude) <= set(optional):
            raise PassFailedException(f"only {optional} can be excluded, not {list(self.exclude)}")
        log: Times = read_log(self.tuning, target.name) if self.tuning else {}
        layers = list(undecided(program))
        if self.tuning and layers and not any(workload(nest) in log for _, nest in layers):
            getLogger("qnnc").warning(
                "%s has no record for this model, these shapes and %s", self.tuning, target.name
            )
        taken: defaultdict[str, set[str]] = defaultdict(set)
        for generic, nest in layers:
            key, options = workload(nest), ranked_options(nest, target, self.exclude)
            # Like layers share a kernel if they make the same choice, which shortens the compile.
            alike = [
                each for each in _nearly_best(options) if choice(each.attributes) in taken[key]
            ]
            best, *_ = options = alike + options
            # A record can only choose among what is valid for these very weights.
            if key in log:
                best = min(options, key=lambda each: log[key].get(choice(each.attributes), inf))
            taken[key].add(choice(best.attributes))
            generic.attributes |= best.attributes
