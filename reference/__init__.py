"""The NumPy meaning of every `nn` and `qnn` op. It shares no arithmetic with the lowering."""

from qnnc.reference import movement, nn, qnn, random, selection, sequential
from qnnc.reference.interpreter import evaluate, run

__all__ = ["evaluate", "movement", "nn", "qnn", "random", "run", "selection", "sequential"]
