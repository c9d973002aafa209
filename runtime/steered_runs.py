"""Running a plan that decides sizes, with enough room for them. See artifact/steering.py."""

from collections.abc import Callable, Container, Sequence
from functools import lru_cache
from math import prod
from threading import current_thread, main_thread
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact import Artifact
from qnnc.artifact.limits import MAX_ARENA_BYTES
from qnnc.artifact.sizes import evaluate, parse_size, symbols_of
from qnnc.artifact.sizing import Shape, ShapeFormulas
from qnnc.artifact.steering import (
    CAPACITY,
    FAULT,
    NEEDS_ROOM,
    NOT_IN_PLACE,
    PITCH,
    SPARE_BYTES,
    STOP,
    TOKENS,
    TOO_LARGE,
    room_for,
)
from qnnc.artifact.upper_bounds import growing_bound
from qnnc.errors import InputError
from qnnc.runtime.caches import buffers_for, tokens_in
from qnnc.runtime.output_memory import OutputMemory

Arrays = Sequence[NDArray[Any]]
Execute = Callable[[Arrays, Arrays, int], None]
"""Runs the plan once: on the vector of sizes and the inputs, the outputs, and an arena's bytes."""
Rooms = tuple[int, ...]

_REMEMBERED_CALLS = 1024
_SECONDS_BETWEEN_LOOKS = 0.1  # on Windows, Ctrl-C does not end a wait


class _Call(NamedTuple):
    vector: NDArray[np.int64]
    outputs: list[tuple[Shape, np.dtype[Any]]]
    """One whose shape the run decides is flat."""
    arena_bytes: int


class _NotInPlace(Exception):
    def __init__(self, longest: int) -> None:
        self.longest = longest


class SteeredRuns:
    """The rooms are kept while the memory lasts, so that later runs seldom need a second try."""

    def __init__(self, artifact: Artifact) -> None:
        assert artifact.steering is not None
        self._artifact, self._steering, self._sizing = artifact, artifact.steering, artifact.sizing
        self._least: Rooms = (1,) * len(self._sizing.decided)
        self._rooms, self._memory = self._least, OutputMemory()
        self._call = lru_cache(_REMEMBERED_CALLS)(self._roomiest_call)
        self._fault, self._stop = map(artifact.slots.index, (FAULT, STOP))
        decided = set(self._sizing.decided)
        self._is_flat = [bool(symbols_of(*each) & decided) for each in self._sizing.output_shapes]
        shapes = zip(self._sizing.output_shapes, self._is_flat, strict=True)
        self._held_shapes = ShapeFormulas(
            [(growing_bound(prod(shape)),) if is_flat else shape for shape, is_flat in shapes]
        )
        self._bounds = [growing_bound(parse_size(n.at_most or "0")) for n in self._steering.sizes]
        self._room_names = [*map(room_for, self._sizing.decided)]

    def run(self, inputs: Arrays, execute: Execute) -> list[NDArray[Any]]:
        return self._run(inputs, execute, ())

    def run_in_place(
        self, inputs: Arrays, execute: Execute, place: Callable[[Any], Any] = lambda buffer: buffer
    ) -> list[NDArray[Any]] | None:
        """Each cache may be a view that this gave before. None where they cannot grow in place.

        `place` puts a cache's buffer where the plan runs.
        """
        self._call(tuple([array.shape for array in inputs]), self._rooms)  # checks the shapes
        caches, least = [inputs[index] for index, _ in self._steering.tied], 1
        while buffers := buffers_for(caches, least):
            try:
                return self._run(inputs, execute, [*map(place, buffers)])
            except _NotInPlace as error:
                if (least := error.longest) <= buffers[0].shape[TOKENS]:
                    break
        return None

    def _run(self, inputs: Arrays, execute: Execute, buffers: Arrays) -> list[NDArray[Any]]:
        """`buffers` are for all the caches, or for none."""
        given, shared = [*inputs], dict[int, NDArray[Any]]()
        for (input, output), buffer in zip(self._steering.tied, buffers, strict=False):
            given[input] = shared[output] = buffer
        shapes, needed, was_tight = tuple([array.shape for array in inputs]), self._least, False
        call, before = self._call(shapes, self._rooms) or self._call(shapes, needed), needed
        while call is not None:
            vector = call.vector.copy()
            if buffers:
                vector[self._artifact.slots.index(CAPACITY)] = buffers[0].shape[TOKENS]
            try:
                outputs = [
                    shared[index] if index in shared else self._memory.empty(index, *each)
                    for index, each in enumerate(call.outputs)
                ]
                self._interruptibly(execute, [vector, *given], outputs, call.arena_bytes)
            except MemoryError:
                self._rooms, self._memory = self._least, OutputMemory()
                tight = self._call(shapes, needed)
                if call is tight or (was_tight and _grows_again(before, needed)):
                    raise
                call, was_tight = tight, True
                continue
            if not (fault := vector.item(self._fault)):
                is_shaped = not shared and True not in self._is_flat
                return outputs if is_shaped else self._shaped(outputs, vector, shared)
            values = dict(zip(self._artifact.slots, vector.tolist(), strict=True))
            if fault != NEEDS_ROOM:
                raise self._failure(fault, values)

            sizes = [values[name] for name in self._sizing.decided]
            before, needed = needed, tuple(map(max, needed, sizes))
            rooms = tuple(map(max, self._rooms, (1 << (each - 1).bit_length() for each in needed)))
            if call := self._call(shapes, rooms):
                self._rooms = rooms
            elif not was_tight or not _grows_again(before, needed):
                call, was_tight = self._call(shapes, needed), True
        raise InputError(self._too_large(needed))

    def _failure(self, fault: int, values: dict[str, int]) -> Exception:
        if (complaint := self._steering.complaint(fault, values)) not in NOT_IN_PLACE:
            return InputError(complaint)
        return _NotInPlace(max(size for name, size in values.items() if name.startswith(PITCH)))

    def _interruptibly(self, execute: Execute, given: Arrays, *rest: Any) -> None:
        """Python handles a signal only on the main thread, and not while that is in native code."""
        if not self._steering.may_not_end or current_thread() is not main_thread():
            return execute(given, *rest)
        from concurrent.futures import ThreadPoolExecutor, wait  # it cannot be imported at exit

        with ThreadPoolExecutor(1) as pool:
            try:
                run = pool.submit(execute, given, *rest)
                while wait([run], _SECONDS_BETWEEN_LOOKS).not_done:
                    pass
                run.result()
            except BaseException:
                given[0][self._stop] = 1
                raise

    def _shaped(
        self, outputs: list[NDArray[Any]], vector: NDArray[np.int64], shared: Container[int]
    ) -> list[NDArray[Any]]:
        for index, shape in enumerate(self._artifact.decided_shapes(vector)):
            if index in shared:
                outputs[index] = tokens_in(outputs[index], shape[TOKENS])
            elif self._is_flat[index]:
                # Keeping a small result must not keep a large room alive.
                used = (room := outputs[index])[: prod(shape)].reshape(shape)
                outputs[index] = used if 2 * used.size >= room.size else used.copy()
        return outputs

    def _roomiest_call(self, shapes: tuple[Shape, ...], rooms: Rooms) -> _Call | None:
        given = self._sizing.checked_values(shapes)
        most = dict(given)
        for name, bound, room in zip(self._sizing.decided, self._bounds, rooms, strict=True):
            most[name] = max(room, evaluate(bound, most))
        plain, wider = self._call_with(given, rooms), tuple(most.values())[len(given) :]
        roomy = plain and wider != rooms and self._call_with(given, wider)
        return roomy if plain and roomy and _bytes(roomy) <= _bytes(plain) + SPARE_BYTES else plain

    def _call_with(self, given: dict[str, int], rooms: Rooms) -> _Call | None:
        """None where that would pass a limit."""
        sizing, known = self._sizing, given | dict(zip(self._room_names, rooms, strict=True))
        vector = np.array([known.get(name, 0) for name in self._artifact.slots], np.int64)
        values = known | dict(zip(sizing.decided, rooms, strict=True))
        arena_bytes = evaluate(sizing.arena_bytes, values)
        if arena_bytes > MAX_ARENA_BYTES or any(evaluate(n, values) < 0 for n in sizing.conditions):
            return None
        outputs = zip(self._held_shapes.at(values), self._artifact.outputs, strict=True)
        return _Call(vector, [(shape, spec.dtype) for shape, spec in outputs], arena_bytes)

    def _too_large(self, needed: Rooms) -> str:
        sizes = sorted(zip(needed, self._sizing.decided, strict=True), reverse=True)[:3]
        spelt = " and ".join(f"{name} is {size:,}" for size, name in sizes if size > 1)
        return f"{TOO_LARGE}, since {spelt}" if spelt else TOO_LARGE


def _bytes(call: _Call) -> int:
    return call.arena_bytes + sum(prod(shape) * dtype.itemsize for shape, dtype in call.outputs)


def _grows_again(before: Rooms, after: Rooms) -> bool:
    """As a loop's count does. Without room to spare, each of its steps would take a new try."""
    return any(1 < old < new for old, new in zip(before, after, strict=True))
