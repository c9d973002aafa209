"""The largest keys of each row."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from math import prod

import numpy as np

from qnnc.artifact.sizes import estimate, may_be_0
from qnnc.dialects.tensors import DType, Shape
from qnnc.lowering.ir.scalars import Row
from qnnc.lowering.ir.structured import Index, ScalarCode
from qnnc.lowering.routines import Routine, Tensors
from qnnc.lowering.routines.heap import Entry, Heap, for_each_above

_KEYS_PER_TASK = 4096
_TYPICAL_LENGTH = 512


@dataclass(frozen=True)
class TopK(Routine):
    """From rows of signed keys to the indices of the largest, and then those keys."""

    NAME = "top_k"

    outer: Shape
    size: int
    k: int
    dtype: DType

    @property
    def inputs(self) -> Tensors:
        return [((*self.outer, self.size), self.dtype)]

    @property
    def results(self) -> Tensors:
        return [((*self.outer, self.k), dtype) for dtype in (np.int64, self.dtype)]

    @property
    def tasks(self) -> int:
        return -(-prod(self.outer) // self._share)

    @property
    def _share(self) -> int:
        return max(1, _KEYS_PER_TASK // estimate(self.size, _TYPICAL_LENGTH))

    def emit_task(self, code: ScalarCode, task: Index, buffers: Sequence[Row]) -> None:
        """The best `k` so far are a heap with the worst on top, which a new key must beat."""
        (all_keys, indices, best), k, first = buffers, self.k, task * self._share
        rows = code.loop(first, code.minimum(first + self._share, prod(self.outer)))
        with code.when_less(0, k) if may_be_0(k) else nullcontext(), rows as row:
            keys = all_keys.after(row * self.size)
            heap = Heap(code, best.after(row * k), indices.after(row * k), False)
            with code.loop(0, k) as position:
                heap[position] = Entry(keys[position], position)
            heap.arrange(k)
            for_each_above(keys, k, self.size, lambda: heap.keys[0], lambda e: heap.sink(e, 0, k))
            # Each worst in turn takes the slot that the heap gives up, so the best ends first.
            with code.loop(0, k) as done:
                heap[k - 1 - done] = heap.pop(k - done)
