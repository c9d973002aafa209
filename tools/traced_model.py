"""A module on tensors as a model, which NumPy evaluates op by op and which keeps each result."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from qnnc import reference
from qnnc.artifact.steering import NEEDS_ROOM, room_for
from qnnc.codegen.targets import REFERENCE
from qnnc.dialects.program import Program
from qnnc.dialects.scopes import inner_blocks
from qnnc.dialects.tensors import Array, dtype_of
from qnnc.driver.packaging import as_users_see, sizing_of, tensor_specs
from qnnc.errors import InputError
from qnnc.lowering.interpreter import Fault, run_main
from qnnc.lowering.ir.checks import fault_of
from qnnc.runtime.files import StrPath
from qnnc.runtime.model import Model

_FIRST_ROOM = 64


class Seen(NamedTuple):
    tensor: Array
    turn: int
    """How often its op had run before, as in a loop."""


Adjust = Callable[[Seen], Array]


@dataclass(frozen=True)
class Trace:
    outputs: list[Array]
    tensors: list[Seen]
    """All that depend on the inputs."""


class TracedModel(Model):
    def __init__(self, program: Program) -> None:
        inputs, outputs = tensor_specs(program)
        self._outputs = outputs[: len(program.signature.outputs)]  # without the stray indices
        super().__init__(REFERENCE, None, inputs, self._outputs)
        self.sizing = sizing_of(program)
        self._program, self._varying = program, _varying(program)
        self._rooms = dict.fromkeys(self.sizing.decided, _FIRST_ROOM)
        self._adjust, self._tensors, self._turns = None, list[Seen](), Counter[Operation]()

    def trace(self, inputs: Mapping[str, Array], adjust: Adjust | None = None) -> Trace:
        self._adjust = adjust
        self._start_again()
        return Trace(self.run(inputs), self._tensors)

    def _start_again(self) -> None:
        self._tensors, self._turns = [], Counter()

    def _write(self, path: StrPath) -> None:
        raise NotImplementedError

    def _run(self, inputs: Sequence[Array]) -> list[Array]:
        program, given = self._program, self.sizing.resolve([each.shape for each in inputs]).values
        arguments = program.main.args[len(program.main.args) - len(inputs) :]
        inputs = [each.view(dtype_of(arg)) for each, arg in zip(inputs, arguments, strict=True)]
        if program.stage == "qnn":
            sizes = dict(zip(program.symbols, given.values(), strict=True))
            results = reference.run(
                program.main, inputs, sizes, lambda op, _, results, __: self._observe(op, results)
            )
        else:
            results = self._run_lowered(inputs, given)
        return [each.view(spec.dtype) for each, spec in zip(results, self._outputs, strict=False)]

    def _run_lowered(self, inputs: Sequence[Array], given: dict[str, int]) -> list[Array]:
        steering, _ = as_users_see(self._program)
        slots = steering.slots([*given]) if steering else [*given]
        while True:
            known = given | {room_for(name): room for name, room in self._rooms.items()}
            vector = np.array([known.get(name, 0) for name in slots], np.int64)
            try:
                return run_main(
                    self._program.main, [vector] * bool(slots) + [*inputs], self._observe
                )
            except Fault as fault:
                values = dict(zip(slots, vector.tolist(), strict=True))
                tight = [name for name, room in self._rooms.items() if values[name] > room]
                if fault_of(fault.check, steering) != NEEDS_ROOM or not tight:
                    raise InputError(f"the run fails the check {fault.check.msg}") from None
            self._rooms |= {name: 2 * values[name] for name in tight}
            self._start_again()

    def _observe(self, op: Operation, results: list[Array]) -> None:
        for index, value in enumerate(op.results):
            if value in self._varying and results[index].size:
                if self._adjust:
                    results[index] = self._adjust(Seen(results[index], self._turns[op]))
                self._tensors.append(Seen(results[index], self._turns[op]))
        self._turns[op] += 1


def _varying(program: Program) -> set[SSAValue]:
    varying = set[SSAValue](program.main.args)
    for op in program.steps:
        blocks = inner_blocks(op)
        if blocks or any(operand in varying for each in op.walk() for operand in each.operands):
            varying.update(op.results, *(block.args for block in blocks))
    return {value for value in varying if isinstance(value.type, TensorType)}
