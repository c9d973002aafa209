"""The `reference` target: a model that NumPy evaluates op by op."""

from collections.abc import Sequence
from typing import Any

from qnnc import reference
from qnnc.codegen.targets import REFERENCE
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import Array
from qnnc.driver.packaging import sizing_of, tensor_specs
from qnnc.errors import TargetError
from qnnc.frontend import text
from qnnc.runtime.files import StrPath
from qnnc.runtime.model import Model


class ReferenceModel(Model):
    def __init__(self, program: Program) -> None:
        inputs, outputs = tensor_specs(program)
        super().__init__(REFERENCE, None, inputs, outputs)
        self._program = program
        self.sizing = sizing_of(program)

    def __reduce__(self) -> tuple[Any, ...]:
        """As text, because IR is a linked list, which is too deep for pickle."""
        return _from_text, (text.to_text(self._program.module),)

    def _write(self, path: StrPath) -> None:
        raise TargetError("a reference model has no code to save; compile for another target")

    def _run(self, inputs: Sequence[Array]) -> list[Array]:
        values = self.sizing.resolve([array.shape for array in inputs]).values.values()
        # Evaluating with symbols adds uses to the constants, which threads must not share.
        function = self._program.main.clone() if self._program.slots else self._program.main
        return reference.run(
            function, inputs, dict(zip(self._program.symbols, values, strict=True))
        )


def _from_text(module: str) -> ReferenceModel:
    return ReferenceModel(Program(text.parse(module, "the pickled model")))
