"""Each graph that has failed, shrunk."""

import pytest
from support import DATA

from fuzz.case import Case
from fuzz.trial import Trial

FOUND = {
    "negative-integer-rounding.mlir": Trial("vulkan"),
    "half-vector-load.mlir": Trial("hexagon-hvx"),
    "three-byte-store.mlir": Trial("arm-neon"),
    "reloaded-spill.mlir": Trial("hexagon-hvx"),
    "pointer-alignment.onnx": Trial("hexagon-hvx"),
    "two-zeros.onnx": Trial("host"),
    "long-window-row.mlir": Trial("x86-avx2"),
}


@pytest.mark.parametrize("name", FOUND)
def test_found_graph(name):
    FOUND[name].check(Case.load(DATA / "fuzz" / name))
