"""The NumPy meaning of every `nn` and `qnn` op. It shares no arithmetic with the lowering."""

from qnnc.reference import (
    attention,
    fixed_point,
    movement,
    nn,
    packed,
    qnn,
    random,
    roi_align,
    selection,
    sequential,
    small_floats,
)
from qnnc.reference.interpreter import evaluate
from qnnc.reference.running import run

__all__ = [
    "attention",
    "evaluate",
    "fixed_point",
    "movement",
    "nn",
    "packed",
    "qnn",
    "random",
    "roi_align",
    "run",
    "selection",
    "sequential",
    "small_floats",
]
