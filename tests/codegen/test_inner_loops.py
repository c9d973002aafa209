"""The quality of the kernels that cannot be timed here, from their assembly."""

import runpy

import pytest
from support import ROOT

from qnnc.codegen.targets import TARGETS

KERNELS = runpy.run_path(str(ROOT / "benchmarks" / "inner_loops.py"))


@pytest.mark.parametrize("layer", KERNELS["LAYERS"])
@pytest.mark.parametrize(
    "target, share",
    [
        ("arm-dotprod", 0.6),
        ("arm-i8mm", 0.6),
        ("x86-avx512vnni", 0.6),
        ("arm-neon", 0.35),
        ("x86-avx2", 0.25),
    ],
)
def test_the_inner_loop_is_mostly_dot_products_and_has_no_spills(target, share, layer):
    loop = KERNELS["inner_loop"](layer, TARGETS[target])
    assert loop.spills == []
    assert loop.share >= share
