"""A model whose own machine code runs under qemu, in a new process for each run."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnc.codegen.architectures import find_architecture
from qnnc.codegen.targets import Target
from qnnc.runtime.artifact import Artifact
from qnnc.runtime.emulation.qemu import Guest, own_object
from qnnc.runtime.files import StrPath
from qnnc.runtime.model import Model
from qnnc.runtime.native import thread_count

_ALIGNMENT = 128


class ForeignModel(Model):
    def __init__(
        self, artifact: Artifact, target: Target, threads: int | None, cpu: str | None
    ) -> None:
        super().__init__(artifact.target, artifact.instruction, artifact.inputs, artifact.outputs)
        self.artifact = artifact
        self.threads = thread_count(threads)
        self._word = np.dtype(f"<u{find_architecture(target.architecture).pointer_bytes}")
        self._guest = Guest(target, cpu)
        self._program = self._guest.link(own_object("main.ll", target), artifact.object_code)

    def save(self, path: StrPath) -> None:
        self.artifact.write(path)

    def _run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        values, shapes, arena_bytes = self.artifact.sizing.resolve([each.shape for each in inputs])
        sizes = [np.array(list(values.values()), np.int64)] if values else []
        dtypes = (spec.dtype for spec in self.artifact.outputs)
        outputs = list(map(np.empty, shapes, dtypes))
        self._call([*sizes, *inputs], outputs, arena_bytes)
        return outputs

    def _call(
        self, inputs: Sequence[NDArray[Any]], outputs: Sequence[NDArray[Any]], arena_bytes: int
    ) -> None:
        """Fills the outputs. main.ll describes the request."""
        sent = [self.artifact.weights, *inputs]
        entries = 1 + len(sent) + len(outputs)
        sizes = [entries * self._word.itemsize, *(each.nbytes for each in (*sent, *outputs))]
        starts = list(accumulate(size + -size % _ALIGNMENT for size in sizes))
        results, arena = starts[len(sent)], starts[-1]
        if arena + arena_bytes > np.iinfo(self._word).max // 2:
            raise MemoryError(f"the model does not fit the address space of {self.target}")

        header = [arena + arena_bytes, results, arena - results, entries, 1 + len(sent)]
        request = bytearray(self.threads.to_bytes(8, "little"))
        request += np.array(header, self._word).tobytes()
        for array in (np.array([arena, *starts[:-1]], self._word), *sent):
            request += array.tobytes()
            request += bytes(-array.nbytes % _ALIGNMENT)

        reply = self._guest.run(self._program, request)
        for output, start in zip(outputs, starts[len(sent) :], strict=False):
            output.reshape(-1)[:] = np.frombuffer(reply, output.dtype, output.size, start - results)
