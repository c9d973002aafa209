"""What all models that run an artifact's code share."""

from qnnc.runtime.artifact import Artifact
from qnnc.runtime.files import StrPath
from qnnc.runtime.model import Model


class CompiledModel(Model):
    def __init__(self, artifact: Artifact) -> None:
        super().__init__(artifact.target, artifact.instruction, artifact.inputs, artifact.outputs)
        self.artifact = artifact
        self.sizing = artifact.sizing

    @property
    def arena_bytes(self) -> int | str:
        """The memory that one run needs for its intermediate tensors: a number, or a formula."""
        return self.artifact.arena_bytes

    def _write(self, path: StrPath) -> None:
        self.artifact.write(path)
