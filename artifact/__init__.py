"""What describes a compiled model. The compiler and the runtime share this, and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact.index_ranges import STRAY_INDICES, IndexRange
from qnnc.artifact.sizing import Sizing
from qnnc.artifact.steering import Steering
from qnnc.artifact.tensor_spec import TensorSpec

CACHE_LINE = 64


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    """Uninitialized memory that starts on a cache line."""
    memory = np.empty(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size]


def aligned(data: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The bytes, or a copy if they do not start on a cache line. Loads across lines are slow."""
    if data.ctypes.data % CACHE_LINE == 0:
        return data
    copy = aligned_bytes(data.size)
    copy[:] = data
    return copy


@dataclass(frozen=True)
class Artifact:
    """The result of compiling."""

    target: str
    triple: str
    features: tuple[str, ...]
    instruction: str | None
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    arena_bytes: int | str
    """A string is a size in terms of the inputs' symbols."""
    objects: tuple[bytes, ...]
    """They link with each other. A GPU has one, its `Plan`."""
    weights: NDArray[np.uint8]
    """They are `aligned`."""
    conditions: tuple[str, ...] = ()
    index_ranges: tuple[IndexRange, ...] = ()
    """One for each element of the output named `STRAY_INDICES`, if there is one."""
    steering: Steering | None = None
    may_be_0: tuple[str, ...] = ()
    """The inputs' symbols at which the code itself runs on empty tensors."""
    fallbacks: tuple["Artifact", ...] = ()
    """In a model for a fleet, what a CPU that cannot run this code tries next, in order."""

    @staticmethod
    def of_members(members: Sequence["Artifact"], weights: NDArray[np.uint8]) -> "Artifact":
        """They all take their offsets from the same weights."""
        first, *others = (replace(each, weights=weights) for each in members)
        return replace(first, fallbacks=tuple(others))

    @property
    def members(self) -> tuple["Artifact", ...]:
        """One for each target."""
        return (replace(self, fallbacks=()), *self.fallbacks) if self.fallbacks else (self,)

    @cached_property
    def sizing(self) -> Sizing:
        outputs = [spec.with_padding() for spec in self.outputs]
        return Sizing.of(
            self.inputs, outputs, self.arena_bytes, self.conditions, self.steering, self.may_be_0
        )

    @cached_property
    def slots(self) -> list[str]:
        """The name of each element of the vector of sizes."""
        symbols = self.sizing.symbols
        return self.steering.slots(symbols) if self.steering else list(symbols)

    def decided_shapes(self, vector: NDArray[np.int64]) -> list[tuple[int, ...]]:
        """Of the outputs, once a steered run has left that vector of sizes."""
        return self.sizing.shapes_at(dict(zip(self.slots, vector.tolist(), strict=True)))

    @cached_property
    def weights_digest(self) -> bytes:
        """Their SHA-256, which the cache and each save share."""
        import hashlib  # which a library starts sooner without

        return hashlib.sha256(self.weights.data).digest()

    def refuse_stray_indices(
        self, inputs: Sequence[Any], outputs: list[NDArray[Any]]
    ) -> list[NDArray[Any]]:
        """The outputs that the code filled, without its report. See index_ranges.py."""
        if self.index_ranges:
            strays = outputs.pop([spec.name for spec in self.outputs].index(STRAY_INDICES))
            for range, index in zip(self.index_ranges, strays.tolist(), strict=True):
                if index:
                    raise range.error(
                        index, self.sizing.resolve([each.shape for each in inputs])[0]
                    )
        return outputs
