"""The `reference` target: a model that NumPy evaluates op by op."""

from collections.abc import Sequence
from typing import Any

from qnnc import reference
from qnnc.artifact.sizes import spell_condition
from qnnc.artifact.sizing import Sizing
from qnnc.codegen.targets import REFERENCE
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import Array
from qnnc.driver.packaging import tensor_specs
from qnnc.errors import TargetError
from qnnc.frontend import text
from qnnc.runtime.files import StrPath
from qnnc.runtime.model import Model
from qnnc.transforms.specialize import substitute_sizes


class ReferenceModel(Model):
    def __init__(self, program: Program) -> None:
        inputs, outputs = tensor_specs(program)
        super().__init__(REFERENCE, None, inputs, outputs)
        self._program = program
        conditions = list(map(spell_condition, program.all_conditions()))
        self.sizing = Sizing.of(inputs, [spec.with_padding() for spec in outputs], 0, conditions)

    def __reduce__(self) -> tuple[Any, ...]:
        """As text, because IR is a linked list, which is too deep for pickle."""
        return _from_text, (text.to_text(self._program.module),)

    def _write(self, path: StrPath) -> None:
        raise TargetError("a reference model has no code to save; compile for another target")

    def _run(self, inputs: Sequence[Array]) -> list[Array]:
        function = self._program.main
        if values := self.sizing.resolve([array.shape for array in inputs]).values:
            substitute_sizes(function := function.clone(), values)
        return reference.run(function, inputs)


def _from_text(module: str) -> ReferenceModel:
    return ReferenceModel(Program(text.parse(module, "the pickled model")))
