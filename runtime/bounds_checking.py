"""The checking mode, which proves that a run stays in its buffers and reads only what was written.

The model runs twice in another process: with each buffer just before a guard page, and then just
after one. Whatever it has yet to write holds a different poison each time.
"""

import ctypes
import faulthandler
import mmap
import os
import signal
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact import Artifact, abi
from qnnc.artifact.steering import FAULT
from qnnc.errors import QnncError
from qnnc.runtime.arrays import bytes_of
from qnnc.runtime.context import EntryPoints

VARIABLE = "QNNC_CHECK_BOUNDS"
PAGE = 2**16
"""A multiple of every system's page."""

_GUARD = 8 * PAGE
_NO_ACCESS, _READ_ONLY = 0, 1  # as mprotect spells them
# NaN, 255 and -1; then a huge float and 126. What a maximum or a clamp hides of one, it lets
# through of the other.
_POISONS = 0xFF, 0x7E
_WIDEST_ELEMENT = 8
_NOT_STARTED = 100  # no status of a model's


def is_checking() -> bool:
    return os.environ.get(VARIABLE, "0") not in ("", "0")


class Fence(NamedTuple):
    """Pages to protect."""

    start: int
    size: int
    protection: int
    offence: str
    """What code that faults on them does."""


@dataclass(frozen=True)
class Image:
    """All the memory of one run."""

    memory: NDArray[np.uint8]
    """In the checking mode it starts on a page, and a forked process shares it."""
    starts: list[int]
    """Of the arena, the weights, each input and each output."""
    first_output: int
    """Its place in `starts`."""
    fences: list[Fence]


Execute = Callable[[Image], int | None]
"""Runs the model in the image behind its fences. Returns the status, or None after a fault."""


class _Buffer(NamedTuple):
    name: str
    size: int
    alignment: int
    contents: NDArray[Any] | None = None
    is_writable: bool = False


def run_checked(
    execute: Execute,
    artifact: Artifact,
    inputs: Sequence[NDArray[Any]],
    outputs: Sequence[NDArray[Any]],
    arena_bytes: int,
) -> int:
    """Fills the outputs, and returns the status. `inputs` start with any vector of sizes."""
    names = ["the vector of sizes"] * (len(inputs) - len(artifact.inputs))
    names += [f"input {spec.name!r}" for spec in artifact.inputs]
    written = [
        _Buffer(f"output {spec.name!r}", array.nbytes, array.itemsize)
        for spec, array in zip(artifact.outputs, outputs, strict=True)
    ]
    buffers = [
        _Buffer("the arena", arena_bytes, _WIDEST_ELEMENT),
        _Buffer("the weights", artifact.weights.nbytes, _WIDEST_ELEMENT, artifact.weights),
        *(
            _Buffer(name, array.nbytes, array.itemsize, array)
            for name, array in zip(names, inputs, strict=True)
        ),
    ]

    if artifact.steering:
        buffers[2] = buffers[2]._replace(contents=inputs[0].copy(), is_writable=True)
    results: list[list[NDArray[np.uint8]]] = []
    sizes = [each.size for each in written]
    for is_at_end, poison in zip((True, False), _POISONS, strict=True):
        lay_out = partial(_lay_out, buffers, written, is_at_end, poison)
        if (status := execute(image := lay_out())) is None:
            raise _failure(_offence(execute, lay_out))
        if status != abi.SUCCESS:
            return status
        if artifact.steering:
            vector = inputs[0]
            bytes_of(vector)[:] = image.memory[image.starts[2] :][: vector.nbytes]
            if vector[artifact.slots.index(FAULT)]:
                return status
            shapes = zip(artifact.decided_shapes(vector), outputs, strict=True)
            sizes = [prod(shape) * output.itemsize for shape, output in shapes]
        places = zip(image.starts[len(buffers) :], sizes, strict=True)
        results.append([image.memory[start : start + size] for start, size in places])

    for output, buffer, first, second in zip(outputs, written, *results, strict=True):
        if (differing := np.flatnonzero(first != second)).size:
            index = np.unravel_index(differing[0] // output.itemsize, output.shape)
            raise _failure(
                f"leaves {buffer.name} at {list(map(int, index))} unwritten, "
                "or computes it from memory that nothing wrote"
            )
        bytes_of(output)[: first.size] = first
    return abi.SUCCESS


def run_in_child(library: EntryPoints, threads: int, image: Image) -> int | None:
    """`Execute` for this CPU. A fault ends only the child."""
    if not hasattr(os, "fork"):
        raise QnncError(f"{VARIABLE} needs fork, which this system lacks")
    import resource  # as Windows lacks it too

    base, split = image.memory.ctypes.data, image.first_output
    addresses = np.array(image.starts, np.uintp) + base
    arena, weights = addresses[:2].tolist()
    protect = ctypes.CDLL(None).mprotect
    protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()  # other threads do no harm: the child takes none of their locks
    if child == 0:
        status = _NOT_STARTED
        try:
            faulthandler.disable()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            refusals = [protect(base + start, *rest) for start, *rest, _ in image.fences]
            if not any(refusals) and (context := library.create(threads, arena)):
                tables = addresses[2:].ctypes.data, addresses[split:].ctypes.data
                status = library.run(context, weights, *tables)
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status in (_NOT_STARTED, -signal.SIGKILL):
        raise MemoryError("the checked model ran out of memory")
    return None if status < 0 else status


def _lay_out(
    others: Sequence[_Buffer], outputs: Sequence[_Buffer], is_at_end: bool, poison: int
) -> Image:
    buffers = [*others, *outputs]
    spans = [each.size + -each.size % PAGE for each in buffers]
    memory = np.frombuffer(mmap.mmap(-1, sum(spans) + 2 * _GUARD * len(spans)), np.uint8)
    starts, fences, position = [], [], 0
    for (name, size, alignment, contents, is_writable), span in zip(buffers, spans, strict=True):
        first, end = position + _GUARD, position + _GUARD + span
        start = (end - size) // alignment * alignment if is_at_end else first
        memory[first:end] = poison
        fences.append(Fence(position, _GUARD, _NO_ACCESS, f"reaches before the start of {name}"))
        fences.append(Fence(end, _GUARD, _NO_ACCESS, f"reaches past the end of {name}"))
        if contents is not None and size:
            memory[start : start + size] = bytes_of(contents)
            fences += [] if is_writable else [Fence(first, span, _READ_ONLY, f"writes to {name}")]
        starts.append(start)
        position = end + _GUARD
    return Image(memory, starts, len(others), fences)


def _offence(execute: Execute, lay_out: Callable[[], Image]) -> str:
    """Runs again with one fence at a time, to see which the code hits."""
    if execute(replace(image := lay_out(), fences=[])) is not None:
        for fence in image.fences:
            if execute(replace(lay_out(), fences=[fence])) is None:
                return fence.offence
    return "crashes, far from any buffer"


def _failure(offence: str) -> QnncError:
    return QnncError(f"{VARIABLE}: the model's code {offence}")
