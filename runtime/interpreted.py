"""The `reference` target: a model that NumPy evaluates op by op."""

from collections.abc import Sequence

from xdsl.dialects import func

from qnnc import reference
from qnnc.codegen.targets import REFERENCE
from qnnc.dialects.tensors import Array
from qnnc.errors import TargetError
from qnnc.runtime.files import StrPath
from qnnc.runtime.model import Model, TensorSpec


class ReferenceModel(Model):
    def __init__(
        self, function: func.FuncOp, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec]
    ) -> None:
        super().__init__(REFERENCE, None, inputs, outputs)
        self._function = function

    def save(self, path: StrPath) -> None:
        raise TargetError("a reference model has no code to save; compile for another target")

    def _run(self, inputs: Sequence[Array]) -> list[Array]:
        return reference.run(self._function, inputs)
