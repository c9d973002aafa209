"""Choosing among the implementations that apply to each reduction."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from logging import getLogger
from math import inf

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects.program import Program
from qnnc.lowering.implementations import implementations_for, ranked_options
from qnnc.lowering.implementations.choice import IMPLEMENTATION, LOOPS, Choice
from qnnc.lowering.implementations.record import Option
from qnnc.lowering.ir.nest import Nest, generics
from qnnc.lowering.linalg.tuning_log import Times, read_log, workload
from qnnc.lowering.stages import commit_to_target, require_tensors

_NEARLY_AS_FAST = 1.03


def undecided(program: Program) -> Iterator[tuple[GenericOp, Nest]]:
    for generic in generics(program.main.body.block):
        if IMPLEMENTATION not in generic.attributes and (nest := Nest.of(generic)).is_reduction:
            yield generic, nest


def _nearly_best(ranked: Sequence[Option]) -> Iterator[Option]:
    best = ranked[0].cycles
    return takewhile(lambda each: best <= each.cycles <= best * _NEARLY_AS_FAST, ranked)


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
            best, *_ = choices = [each.choice for each in alike + options]
            # A record can only choose among what is valid for these very weights.
            if key in log:
                best = min(choices, key=lambda each: log[key].get(str(each), inf))
            taken[key].add(best)
            generic.attributes |= best.attributes
