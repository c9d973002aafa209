"""Choosing among the implementations that apply to each reduction."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from logging import getLogger
from math import ceil, inf, prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import estimate, evaluate, symbols_of, usual_value
from qnnc.codegen.targets import Target
from qnnc.dialects.program import Program
from qnnc.lowering.implementations import implementations_for, ranked_options
from qnnc.lowering.implementations.choice import (
    IMPLEMENTATION,
    LOOPS,
    WHEN_SMALL,
    Choice,
    WhenSmall,
)
from qnnc.lowering.implementations.record import Option
from qnnc.lowering.ir.nest import Nest, generics
from qnnc.lowering.linalg.tuning_log import Times, read_log, workload
from qnnc.lowering.stages import commit_to_target, require_tensors

_NEARLY_AS_FAST = 1.03
_NOT_WORTH_A_BRANCH = 1.1
_SMALL_AND_LARGE = (0.75, 4)
"""Sides of an image, in usual ones."""


def undecided(program: Program) -> Iterator[tuple[GenericOp, Nest]]:
    for generic in generics(program.steps):
        if IMPLEMENTATION not in generic.attributes and (nest := Nest.of(generic)).is_reduction:
            yield generic, nest


def _nearly_best(ranked: Sequence[Option]) -> Iterator[Option]:
    best = ranked[0].cycles
    return takewhile(lambda each: best <= each.cycles <= best * _NEARLY_AS_FAST, ranked)


def _by_size(
    nest: Nest, target: Target, exclude: Sequence[str], ranked: Sequence[Choice]
) -> tuple[Choice, WhenSmall | None] | None:
    """For an image of any size, the choice for large ones, and another if small ones need it."""
    names = {each.name for each in implementations_for(target) if each.pays_when_large}
    usual = {name: usual_value(name) for name in symbols_of(*nest.shape)}
    large = next((each for each in ranked if each.implementation in names), None)
    if large is None or not any(usual.values()):
        return None
    small = next(each for each in ranked if each.implementation not in names)

    def costs(factor: float) -> tuple[int, float, float]:
        """The number of results, and the cycles of each way."""
        values = {name: round(n * factor) if n and n > 1 else 1 for name, n in usual.items()}
        sized = replace(nest, shape=tuple(max(1, evaluate(each, values)) for each in nest.shape))
        options = ranked_options(sized, target, exclude)
        ways = (
            [n for n, each in options if (each.implementation in names) == is_large]
            for is_large in (True, False)
        )
        return prod(sized.shape), *(each[0] for each in ways)  # pyright: ignore[reportReturnType]

    (few, *at_few), (many, *at_many) = map(costs, _SMALL_AND_LARGE)
    if at_few[0] <= at_few[1] * _NOT_WORTH_A_BRANCH and at_many[0] <= at_many[1]:
        return large, None
    if at_many[1] <= at_many[0] * _NOT_WORTH_A_BRANCH or at_few[0] <= at_few[1]:
        return small, None
    loss, gain = at_few[0] - at_few[1], at_many[1] - at_many[0]
    return large, WhenSmall(small, ceil(few + (many - few) * loss / (loss + gain)))


def _as_measured(
    small: WhenSmall, nest: Nest, large: Choice, times: Mapping[str, float]
) -> WhenSmall:
    """A log has times for one size, so it moves the branch only so far that the usual one wins."""
    if str(large) not in times or str(small.choice) not in times:
        return small
    usual = prod(estimate(size, 1) for size in nest.shape)
    is_small_faster = times[str(small.choice)] < times[str(large)]
    below = max(small.below, usual + 1) if is_small_faster else min(small.below, usual)
    return WhenSmall(small.choice, below)


@dataclass(frozen=True)
class SelectImplementations(ModulePass):
    """Mark each reduction with the best implementation that applies to it.

    Plain loops apply to everything. `exclude` takes implementations out of the competition, and
    what the log at `tuning` has measured outranks the rest. Where the best depends on a symbolic
    size, `when_small` holds a second choice.
    """

    name = "select-implementations"

    target: str | None = None
    exclude: tuple[str, ...] = ()
    tuning: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_tensors(program, self)
        target = commit_to_target(program, self.target)
        optional = [each.name for each in implementations_for(target) if each.name != LOOPS]
        if not set(self.exclude) <= set(optional):
            raise PassFailedException(f"only {optional} can be excluded, not {list(self.exclude)}")
        log: Times = read_log(self.tuning, target.name) if self.tuning else {}
        layers = [(generic, nest, workload(nest)) for generic, nest in undecided(program)]
        if self.tuning and layers and not any(key in log for *_, key in layers):
            getLogger("qnnc").warning(
                "%s has no record for this model, these shapes and %s", self.tuning, target.name
            )
        taken: defaultdict[str, set[Choice]] = defaultdict(set)
        for generic, nest, key in layers:
            options = ranked_options(nest, target, self.exclude)
            # Like layers share a kernel if they make the same choice, which shortens the compile.
            alike = [each for each in _nearly_best(options) if each.choice in taken[key]]
            # A record can only choose among what is valid for these very weights.
            times, choices = log.get(key, {}), [each.choice for each in alike + options]
            if times:
                choices.sort(key=lambda each: times.get(str(each), inf))
            best, small = _by_size(nest, target, self.exclude, choices) or (choices[0], None)
            if times and small:
                small = _as_measured(small, nest, best, times)
            elif times:
                best = choices[0]
            generic.attributes |= {WHEN_SMALL: small.attribute} if small else {}
            taken[key].add(best)
            generic.attributes |= best.attributes
