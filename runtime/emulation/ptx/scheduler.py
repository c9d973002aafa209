"""Running a kernel's threads: which instruction comes next, and for which of them."""

import numpy as np

from qnnc.runtime.emulation.ptx.flow import running_order
from qnnc.runtime.emulation.ptx.instructions import Step, decode
from qnnc.runtime.emulation.ptx.memory import Array
from qnnc.runtime.emulation.ptx.syntax import Instruction, Kernel, PtxError
from qnnc.runtime.emulation.ptx.threads import TYPES, Grid, Threads

_WAITING, _EXITED = 2**20, 2**30
"""A thread's place is its next instruction's in the running order, plus `_WAITING` at a barrier."""

_BARRIERS = (("bar", "sync"), ("barrier", "sync"), ("barrier", "sync", "aligned"))


class Routine:
    """A kernel whose instructions are all known."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._labelled = set(kernel.labels.values())
        try:
            self._steps: list[Step | None] = [
                None if _is_control(each) else decode(each) for each in kernel.instructions
            ]
        except PtxError as error:
            raise PtxError(f"{kernel.name}: {error}") from None
        self._order = running_order(kernel)
        self._places = np.zeros(len(kernel.instructions) + 1, np.int32)
        self._places[self._order] = range(len(self._order))

    def run(self, grid: Grid, block_threads: int) -> None:
        """The threads at the earliest instruction go first, so those that diverged meet again."""
        places = np.zeros(grid.count, np.int32)
        while (place := int(places.min())) != _EXITED:
            if place < _WAITING:
                numbers = np.flatnonzero(places == place)
                places[numbers] = self._run_straight(Threads(grid, numbers), self._order[place])
                continue
            blocks = places.reshape(-1, block_threads)
            if (blocks != blocks[:, :1]).any():
                raise PtxError(f"{self.kernel.name}: only some threads of a block reach a barrier")
            grid.shared_memory.pass_barrier()
            places[places != _EXITED] -= _WAITING

    def _run_straight(self, threads: Threads, position: int) -> Array | int:
        """Up to the next label or control instruction. Returns where each thread goes on."""
        instructions = self.kernel.instructions
        while position < len(instructions):
            instruction, step = instructions[position], self._steps[position]
            position += 1
            try:
                if step is None:
                    threads.finish()
                    return self._follow(instruction, threads, position)
                if instruction.guard is None:
                    step(threads)
                else:
                    threads = _run_guarded(step, instruction.guard, threads)
            except PtxError as error:
                raise PtxError(f"{self.kernel.name}: `{instruction.text}`: {error}") from None
            if position in self._labelled:
                threads.finish()
                return self._places[position]
        return _EXITED

    def _follow(self, instruction: Instruction, threads: Threads, following: int) -> Array | int:
        labels, operands, places = self.kernel.labels, instruction.operands, self._places
        if instruction.opcode == "bra":
            taken = places[labels[operands[0]]]
        elif instruction.opcode == "brx":
            table = [labels[name] for name in self.kernel.branch_targets[operands[1]]]
            taken = np.take(places[table], threads.read(operands[0], TYPES["u32"]))
        else:
            taken = (
                _EXITED if instruction.opcode in ("ret", "exit") else places[following] + _WAITING
            )
        if instruction.guard is None:
            return taken
        return np.where(threads.read(instruction.guard, TYPES["pred"]), taken, places[following])


def _is_control(instruction: Instruction) -> bool:
    is_barrier = (instruction.opcode, *instruction.modifiers) in _BARRIERS
    return instruction.opcode in ("bra", "brx", "ret", "exit") or (
        is_barrier and instruction.operands == ("0",)
    )


def _run_guarded(step: Step, guard: str, threads: Threads) -> Threads:
    threads.finish()
    if len(chosen := threads.numbers[threads.read(guard, TYPES["pred"])]):
        step(some := Threads(threads.grid, chosen))
        some.finish()
    return Threads(threads.grid, threads.numbers)
