"""A graph with its inputs, in memory and on disk."""

from dataclasses import dataclass

import numpy as np
import onnx
from xdsl.dialects.builtin import ModuleOp

from qnnc.dialects.program import Program
from qnnc.driver.sources import read_model, to_module
from qnnc.frontend import text


@dataclass(frozen=True, repr=False)
class Case:
    source: onnx.ModelProto | ModuleOp | str
    inputs: dict[str, np.ndarray]
    other_sizes: tuple[dict[str, np.ndarray], ...] = ()
    """More inputs for the same compiled model. Its conditions may refuse some."""

    def program(self):
        """The graph as written, in a copy that the caller may change."""
        return Program(to_module(self.source, "the graph"))

    def save(self, stem):
        """Writes the graph beside its inputs, as `qnnc run` takes them, and returns its path."""
        stem.parent.mkdir(parents=True, exist_ok=True)
        np.savez_compressed(stem.with_suffix(".npz"), **self.inputs)
        for number, inputs in enumerate(self.other_sizes):
            np.savez_compressed(stem.with_suffix(f".{number}.npz"), **inputs)
        if isinstance(self.source, onnx.ModelProto):
            onnx.save(self.source, path := stem.with_suffix(".onnx"))
        else:
            (path := stem.with_suffix(".mlir")).write_text(text.to_text(self.program().module))
        return path

    @staticmethod
    def load(path):
        def arrays(path):
            with np.load(path) as inputs:
                return dict(inputs)

        others = map(arrays, sorted(path.parent.glob(f"{path.stem}.*.npz")))
        return Case(read_model(path), arrays(path.with_suffix(".npz")), tuple(others))
