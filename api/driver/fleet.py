"""One model for several CPUs. It is rewritten once, and lowered for each target in turn."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from logging import getLogger
from typing import NamedTuple

from xdsl.passes import ModulePass

from qnnc.artifact import Artifact, aligned_bytes
from qnnc.codegen.targets import HOST, Target, find_target, find_targets, target_names
from qnnc.dialects.program import Program
from qnnc.lowering.extra_passes import PassesByStage
from qnnc.lowering.pipeline import pipeline
from qnnc.lowering.stages import choose_target
from qnnc.lowering.to_loops.outliers import SplitOutliers
from qnnc.lowering.to_loops.weights import ShareWeights, Weights


class Member(NamedTuple):
    program: Program
    target: Target
    shared: Weights | None
    """What the earlier members have stored, to which this one adds. A lone target has none."""

    def passes(self, tuning: str | None, extra: PassesByStage | None = None) -> list[ModulePass]:
        """The rest of the pipeline."""
        passes = pipeline(
            self.program, self.target.name, rewrites=False, tuning=tuning, extra=extra
        )
        if self.shared is not None:  # once no pass will change the weights
            passes.insert(passes.index(SplitOutliers()) + 1, ShareWeights(self.shared))
        return passes


def choose_targets(program: Program, names: str | None) -> list[Target]:
    if not names:
        return [choose_target(program, None)]
    targets = find_targets(names)
    for each in targets:
        choose_target(program, each.name)  # text past the qnn stage is for one target only
    for earlier, later in combinations(targets, 2):
        if earlier.triple == later.triple and set(earlier.features) <= set(later.features):
            getLogger("qnnc").warning(
                "no CPU will take %s, because %s comes before it; name the fastest target first",
                *(later.name, earlier.name),
            )
    return targets


def members(program: Program, targets: Sequence[Target]) -> Iterator[Member]:
    """Each must be lowered before the next is taken. The last has the program itself."""
    shared = Weights() if len(targets) > 1 else None
    for target in targets[:-1]:
        yield Member(Program(program.module.clone()), target, shared)
    yield Member(program, targets[-1], shared)


class Joined:
    """The members' artifacts. Each one's weights start with those of the one before."""

    def __init__(self) -> None:
        self._members: list[Artifact] = []
        self._weights = aligned_bytes(0)

    def add(self, artifact: Artifact) -> None:
        self._members.append(replace(artifact, weights=aligned_bytes(0)))
        self._weights = artifact.weights

    def artifact(self) -> Artifact:
        return Artifact.of_members(self._members, self._weights)


def usable_target(names: str | None) -> str:
    """Of those, the first that runs here, or failing that the first."""
    listed = target_names(names or HOST)
    if len(find_targets(names or HOST)) == 1:
        return listed[0]
    return next((name for name in listed if find_target(name).why_not_here() is None), listed[0])
