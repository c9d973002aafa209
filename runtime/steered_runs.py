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
from qnnc.artifact.sizing import Shape
from qnnc.artifact.steering import FAULT, NEEDS_ROOM, SPARE_BYTES, STOP, TOO_LARGE, room_for
from qnnc.artifact.upper_bounds import growing_bound
from qnnc.errors import InputError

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


class SteeredRuns:
    """The rooms are kept while the memory lasts, so that later runs seldom need a second try."""

    def __init__(self, artifact: Artifact) -> None:
        assert artifact.steering is not None
        self._artifact, self._steering, self._sizing = artifact, artifact.steering, artifact.sizing
        self._least: Rooms = (1,) * len(self._sizing.decided)
        self._rooms = self._least
        self._call = lru_cache(_REMEMBERED_CALLS)(self._roomiest_call)
        self._fault, self._stop = map(artifact.slots.index, (FAULT, STOP))
        decided = set(self._sizing.decided)
        self._is_flat = [bool(symbols_of(*each) & decided) for each in self._sizing.output_shapes]
        self._held_shapes = [
            (growing_bound(prod(shape)),) if symbols_of(*shape) & decided else shape
            for shape in self._sizing.distinct_shapes[0]
        ]
        tied = (self._sizing.output_shapes[output] for _, output in self._steering.tied)
        growths = symbols_of(*(size for shape in tied for size in shape))
        self._is_growth = [name in growths for name in self._sizing.decided]

    def run(self, inputs: Arrays, execute: Execute) -> list[NDArray[Any]]:
        shapes, needed, was_tight = tuple([array.shape for array in inputs]), self._least, False
        call, before = self._call(shapes, self._rooms) or self._call(shapes, needed), needed
        while call is not None:
            vector = call.vector.copy()
            try:
                outputs = [np.empty(shape, dtype) for shape, dtype in call.outputs]
                self._interruptibly(execute, [vector, *inputs], outputs, call.arena_bytes)
            except MemoryError:
                self._rooms, tight = self._least, self._call(shapes, needed)
                if call is tight or (was_tight and _grows_again(before, needed)):
                    raise
                call, was_tight = tight, True
                continue
            if not (fault := vector.item(self._fault)):
                return self._shaped(outputs, vector) if True in self._is_flat else outputs
            values = dict(zip(self._artifact.slots, vector.tolist(), strict=True))
            if fault != NEEDS_ROOM:
                raise InputError(self._steering.complaint(fault, values))

            sizes = [values[name] for name in self._sizing.decided]
            before, needed = needed, tuple(map(max, needed, sizes))
            rooms = tuple(map(max, self._rooms, (1 << (each - 1).bit_length() for each in needed)))
            if call := self._call(shapes, rooms):
                self._rooms = rooms
            elif not was_tight or not _grows_again(before, needed):
                call, was_tight = self._call(shapes, needed), True
        raise InputError(self._too_large(needed))

    def run_in_place(self, inputs: Arrays, execute: Execute) -> list[NDArray[Any]] | None:
        """With each tied input as its own output, which has no room to grow. None if that fails."""
        rooms = tuple(
            [
                0 if is_growth else room
                for is_growth, room in zip(self._is_growth, self._rooms, strict=True)
            ]
        )
        given = self._sizing.resolve([array.shape for array in inputs]).values
        if (call := self._call_with(given, rooms)) is None:
            return None
        shared = {output: inputs[input] for input, output in self._steering.tied}
        if any(prod(call.outputs[index][0]) != array.size for index, array in shared.items()):
            return None
        outputs = [
            shared[n] if n in shared else np.empty(*each) for n, each in enumerate(call.outputs)
        ]
        self._interruptibly(execute, [call.vector, *inputs], outputs, call.arena_bytes)
        if call.vector.item(self._fault):
            return None
        is_left = any(flat and index not in shared for index, flat in enumerate(self._is_flat))
        return self._shaped(outputs, call.vector, shared) if is_left else outputs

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
        self, outputs: Arrays, vector: NDArray[np.int64], kept: Container[int] = ()
    ) -> list[NDArray[Any]]:
        """A copy, so that keeping a result does not keep its room alive."""
        shapes = self._artifact.decided_shapes(vector)
        return [
            output[: prod(shape)].reshape(shape).copy() if is_flat and index not in kept else output
            for index, (output, shape, is_flat) in enumerate(
                zip(outputs, shapes, self._is_flat, strict=True)
            )
        ]

    def _roomiest_call(self, shapes: tuple[Shape, ...], rooms: Rooms) -> _Call | None:
        given = self._sizing.resolve(shapes).values
        most = dict(given)
        for (name, at_most), room in zip(self._steering.sizes, rooms, strict=True):
            most[name] = max(room, evaluate(growing_bound(parse_size(at_most or "0")), most))
        plain = self._call_with(given, rooms)
        roomy = plain and self._call_with(given, tuple(map(most.__getitem__, self._sizing.decided)))
        return roomy if plain and roomy and _bytes(roomy) <= _bytes(plain) + SPARE_BYTES else plain

    def _call_with(self, given: dict[str, int], rooms: Rooms) -> _Call | None:
        """None where that would pass a limit."""
        sizing = self._sizing
        named = dict(zip(map(room_for, sizing.decided), rooms, strict=True))
        vector = np.array([(given | named).get(name, 0) for name in self._artifact.slots], np.int64)
        values = given | named | dict(zip(sizing.decided, rooms, strict=True))
        arena_bytes = evaluate(sizing.arena_bytes, values)
        if arena_bytes > MAX_ARENA_BYTES or any(evaluate(n, values) < 0 for n in sizing.conditions):
            return None
        shapes = [tuple(evaluate(size, values) for size in shape) for shape in self._held_shapes]
        outputs = zip(sizing.distinct_shapes[1], self._artifact.outputs, strict=True)
        return _Call(vector, [(shapes[kind], spec.dtype) for kind, spec in outputs], arena_bytes)

    def _too_large(self, needed: Rooms) -> str:
        sizes = sorted(zip(needed, self._sizing.decided, strict=True), reverse=True)[:3]
        spelt = " and ".join(f"{name} is {size:,}" for size, name in sizes if size > 1)
        return f"{TOO_LARGE}, since {spelt}" if spelt else TOO_LARGE


def _bytes(call: _Call) -> int:
    return call.arena_bytes + sum(prod(shape) * dtype.itemsize for shape, dtype in call.outputs)


def _grows_again(before: Rooms, after: Rooms) -> bool:
    """As a loop's count does. Without room to spare, each of its steps would take a new try."""
    return any(1 < old < new for old, new in zip(before, after, strict=True))
