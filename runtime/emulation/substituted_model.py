"""A model that runs code for a lesser CPU in place of its own: see codegen/emulation/."""

from qnnc.artifact import Artifact
from qnnc.runtime.files import StrPath
from qnnc.runtime.native_model import NativeModel
from qnnc.runtime.qnnc_file import write_artifact


class SubstitutedModel(NativeModel):
    def __init__(self, original: Artifact, substitute: Artifact, threads: int | None) -> None:
        super().__init__(substitute, threads)
        self._original = original

    def _write(self, path: StrPath) -> None:
        write_artifact(self._original, path)
