"""A model whose own machine code runs under qemu, in a new process for each run."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact import Artifact, abi
from qnnc.artifact.threads import thread_count
from qnnc.runtime.arrays import bytes_of
from qnnc.runtime.bounds_checking import PAGE, Image, is_checking, run_checked
from qnnc.runtime.emulation.qemu import Fault, Guest
from qnnc.runtime.model import CompiledModel
from qnnc.runtime.steered_runs import Arrays, SteeredRuns

_ALIGNMENT = 128
_SIZES = 2  # the place of their vector, after the arena and the weights
_POISON = 0xA5  # zeros would hide a kernel that reads what nothing has written


class QemuModel(CompiledModel):
    """`harness` is the objects that make a program of the model: see codegen/emulation/."""

    def __init__(
        self,
        artifact: Artifact,
        harness: Sequence[bytes],
        pointer_bytes: int,
        threads: int | None,
        cpu: str | None,
    ) -> None:
        super().__init__(artifact)
        self._recipe = artifact, harness, pointer_bytes, threads, cpu
        self.threads = thread_count(threads)
        self._is_checked = is_checking()
        self._steered = SteeredRuns(artifact) if artifact.steering else None
        self._word = np.dtype(f"<u{pointer_bytes}")
        self._guest = Guest(artifact.target, artifact.triple, cpu)
        self._program = self._guest.link(*harness, *artifact.objects)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another machine has its own qemu and C library."""
        return QemuModel, self._recipe

    def _run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        if self._steered is not None:
            return self._steered.run(inputs, self._execute)
        values, shapes, arena_bytes = self.sizing.resolve([each.shape for each in inputs])
        sizes = [np.array(list(values.values()), np.int64)] if values else []
        dtypes = (spec.dtype for spec in self.artifact.outputs)
        outputs = list(map(np.empty, shapes, dtypes))
        self._execute([*sizes, *inputs], outputs, arena_bytes)
        return self.artifact.refuse_stray_indices(inputs, outputs)

    def _execute(self, given: Arrays, outputs: Arrays, arena_bytes: int) -> None:
        if arena_bytes + sum(each.nbytes for each in outputs) > np.iinfo(self._word).max // 2:
            raise MemoryError(f"the model does not fit the address space of {self.target}")
        if self._is_checked:
            run_checked(self._run_fenced, self.artifact, given, outputs, arena_bytes)
        else:
            self._run_image(image := _packed([self.artifact.weights, *given], outputs, arena_bytes))
            written = [*zip(outputs, image.starts[image.first_output :], strict=True)]
            written += [(given[0], image.starts[_SIZES])] if self._steered else []
            for array, start in written:
                bytes_of(array)[:] = image.memory[start : start + array.nbytes]

    def _run_fenced(self, image: Image) -> int | None:
        try:
            return self._run_image(image)
        except Fault:
            return None

    def _run_image(self, image: Image) -> int:
        """Fills the image's outputs, and returns the status. main.ll describes the request."""
        entries = len(image.starts)
        results = image.starts[_SIZES if self._steered else image.first_output]
        table_bytes = (entries + 3 * len(image.fences)) * self._word.itemsize
        base = table_bytes + -table_bytes % PAGE
        table = [base + start for start in image.starts]
        for start, size, protection, _ in image.fences:
            table += base + start, size, protection
        size = base + image.memory.size
        header = [size, base + results, len(image.fences), entries, image.first_output]
        request = [
            self.threads.to_bytes(8, "little"),
            np.array(header, self._word).tobytes(),
            np.array(table, self._word).tobytes().ljust(base, b"\0"),
            image.memory.data,
        ]
        reply = self._guest.run(self._program, b"".join(request))
        image.memory[results:] = np.frombuffer(reply, np.uint8)
        return abi.SUCCESS


def _packed(
    given: Sequence[NDArray[Any]], outputs: Sequence[NDArray[Any]], arena_bytes: int
) -> Image:
    sizes = [arena_bytes, *(each.nbytes for each in (*given, *outputs))]
    *starts, end = accumulate((size + -size % _ALIGNMENT for size in sizes), initial=0)
    memory = np.full(end, _POISON, np.uint8)
    for array, start in zip(given, starts[1:], strict=False):
        memory[start : start + array.nbytes] = bytes_of(array)
    return Image(memory, starts, 1 + len(given), [])
