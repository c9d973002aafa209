"""All the checks of one graph, and which of the costly ones each seed takes."""

from dataclasses import dataclass
from random import Random

import qnnc
from fuzz import steering
from fuzz.meaning import assert_keeps_meaning, assert_rewrites_are_done, rewritten
from fuzz.stages import reparsed
from fuzz.targets import assert_matches_reference
from qnnc.codegen.targets import GPU_TARGETS, REFERENCE, TARGETS
from qnnc.runtime.specializing_model import admits

RUNNABLE = [*TARGETS, *(name for name in GPU_TARGETS if not name.startswith("rocm"))]
"""ROCm has the implementations of `cuda-sm61`. `--fuzz-target` may still name it."""

# AVX2 has the most implementations. The lengths share no factor, so that all pairs come up.
_TARGETS = [*RUNNABLE, *["host"] * 6, *["x86-avx2"] * 3]
_TEXT_STAGES = [("linalg",), ("loops",), ("linalg",), ("llvm",), *[()] * 13]


def _admits(program, inputs):
    model = qnnc.compile(program.module, REFERENCE, rewrites=False)
    return admits(model, [inputs[spec.name].shape for spec in model.inputs])


@dataclass(frozen=True)
class Trial:
    target: str
    text_stages: tuple[str, ...] = ()
    """Besides the qnn stage, whose text is always checked."""
    options_seed: int | None = None
    """Chooses implementations and tiles at random. Without it, the compiler chooses."""
    as_loops: bool = False
    """Whether it runs a second time, with its implementations relabelled as plain loops."""

    @staticmethod
    def of(seed, target=None):
        target = target or _TARGETS[seed % len(_TARGETS)]
        stages = _TEXT_STAGES[seed % len(_TEXT_STAGES)]
        return Trial(target, stages, seed if seed % 5 < 3 else None, seed % 7 < 2)

    def check(self, case):
        """Returns what was covered, by kind."""
        written = case.program()
        result = rewritten(written)
        feeds = [case.inputs, *(each for each in case.other_sizes if _admits(written, each))]
        if is_steered := written.steering is not None:
            steering.assert_import_keeps_meaning(case.source, written, case.inputs)
        for inputs in feeds:
            if is_steered:
                steering.assert_rewrites_keep_meaning(written, inputs)
            else:
                assert_keeps_meaning(written, result, inputs)
        for program, generic in ((written, True), (result, False)):
            parsed = reparsed(program, generic).module
            assert parsed.is_structurally_equivalent(program.module), "the text says something else"
        assert_rewrites_are_done(result, case.inputs)
        sizes = "spatial" if feeds[1:] else "symbolic" if written.symbols else "fixed"
        covered = {
            "targets": [REFERENCE],
            "text stages": ["qnn"],
            "sizes": ["steered" if is_steered else sizes],
            "ops": sorted({op.name for op in result.steps if "nn." in op.name}),
        }
        if self.target == REFERENCE:
            return covered
        random = None if self.options_seed is None else Random(self.options_seed)
        compare = steering.assert_steers_like_reference if is_steered else assert_matches_reference
        targets, implementations = compare(
            result, feeds, self.target, self.text_stages, random, self.as_loops
        )
        covered["targets"] += sorted(targets)
        covered["text stages"] += self.text_stages
        return covered | {"implementations": sorted(implementations)}
