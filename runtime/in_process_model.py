"""Running a model's machine code in this process."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache, partial
from struct import pack
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact import Artifact, abi
from qnnc.artifact.sizing import Shape
from qnnc.artifact.threads import thread_count
from qnnc.errors import QnncError
from qnnc.runtime.arrays import addresses
from qnnc.runtime.bounds_checking import is_checking, run_checked, run_in_child
from qnnc.runtime.context import Context, EntryPoints
from qnnc.runtime.model import CompiledModel

if TYPE_CHECKING:
    from qnnc.runtime.steered_runs import Arrays

_REMEMBERED_SHAPES = 1024


class _Call(NamedTuple):
    """All that the shapes of the inputs decide."""

    sizes: list[NDArray[np.int64]]
    """The vector of sizes, if the model takes one."""
    outputs: list[tuple[Shape, np.dtype[Any]]]
    arena_bytes: int


def _plan_call(artifact: Artifact, *shapes: Shape) -> _Call:
    values, output_shapes, arena_bytes = artifact.sizing.resolve(shapes)
    sizes = [np.array(list(values.values()), np.int64)] if values else []
    dtypes = (spec.dtype for spec in artifact.outputs)
    return _Call(sizes, list(zip(output_shapes, dtypes, strict=True)), arena_bytes)


class InProcessModel(CompiledModel):
    """Machine code, wherever it comes from."""

    def __init__(self, artifact: Artifact, threads: int | None = None) -> None:
        super().__init__(artifact)
        self._chosen_threads = threads
        self.threads = thread_count(threads)
        self._weights = artifact.weights.ctypes.data
        self._library: EntryPoints | None = None
        self._idle_contexts: list[Context] = []
        self._is_checked = is_checking()
        self._plan_call = lru_cache(_REMEMBERED_SHAPES)(partial(_plan_call, artifact))
        self._steered = None
        if artifact.steering:
            from qnnc.runtime.steered_runs import SteeredRuns  # other models start sooner without

            self._steered, self._tied = SteeredRuns(artifact), artifact.steering.tied

    def link(self) -> EntryPoints:
        if self._library is None:
            self._library = self._link()
        return self._library

    @abstractmethod
    def _link(self) -> EntryPoints: ...

    def _run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        if self._steered is not None:
            return self._steered.run(inputs, self._execute)
        call = self._plan_call(*[array.shape for array in inputs])
        outputs = [np.empty(shape, dtype) for shape, dtype in call.outputs]
        self._execute([*call.sizes, *inputs], outputs, call.arena_bytes)
        return self.artifact.refuse_stray_indices(inputs, outputs)

    def _run_in_place(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        if self._steered is None or self._is_checked:  # which runs on copies
            return super()._run_in_place(inputs)
        return self._steered.run_in_place(inputs, self._execute) or super()._run_in_place(inputs)

    def _execute(self, given: "Arrays", outputs: "Arrays", arena_bytes: int) -> None:
        library = self._library or self.link()
        if self._is_checked:
            execute = partial(run_in_child, library, self.threads)
            status = run_checked(execute, self.artifact, given, outputs, arena_bytes)
        else:
            # Each concurrent caller takes a context of its own, so there is no lock to hold.
            try:
                context = self._idle_contexts.pop()
            except IndexError:
                context = Context(library, self.threads)
            if context.arena_bytes < arena_bytes:
                context.grow(arena_bytes)
            status = library.run(context.handle, self._weights, _table(given), _table(outputs))
            self._idle_contexts.append(context)
        if status != abi.SUCCESS:
            raise QnncError(f"the model failed with status {status}")


def _table(arrays: "Arrays") -> bytes:
    return pack("P" * len(arrays), *addresses(arrays))
