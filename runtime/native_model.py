"""A model whose objects LLVM links into this process."""

from dataclasses import replace
from typing import Any

from qnnc.artifact import aligned
from qnnc.runtime.context import EntryPoints
from qnnc.runtime.in_process_model import InProcessModel
from qnnc.runtime.linked_code import LinkedCode


class NativeModel(InProcessModel):
    """It is linked on first use, so a model for another CPU can still be saved."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(["_library", "_idle_contexts", "_plan_call", "_steered"])

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)  # for a subclass's own
        weights = aligned(self.artifact.weights)  # pickle keeps no alignment
        NativeModel.__init__(self, replace(self.artifact, weights=weights), self._chosen_threads)

    def _link(self) -> EntryPoints:
        return LinkedCode(self.artifact)
