"""The body of the routine `top_k`."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from qnnc.dialects.sizes import estimate
from qnnc.dialects.tensors import shape_of
from qnnc.lowering.routines import Routine
from qnnc.lowering.to_loops.code import Code, Index
from qnnc.lowering.to_loops.heap import Entry, Heap, for_each_above
from qnnc.lowering.to_loops.scalars import Row

_KEYS_PER_TASK = 4096
_TYPICAL_LENGTH = 512


def emit_top_k(code: Code, routine: Routine, buffers: Sequence[SSAValue], task: Index) -> int:
    """The best `k` so far are a heap with the worst on top, which a new key must beat."""
    (rows, size), (_, k) = shape_of(routine.inputs[0]), shape_of(routine.results[0])
    all_keys, indices, best_keys = buffers
    share = max(1, _KEYS_PER_TASK // estimate(size, _TYPICAL_LENGTH))
    first = task * share
    with code.loop(first, code.minimum(first + share, rows)) as row:
        keys, start = Row(code, all_keys, row * size), row * k
        heap = Heap(code, Row(code, best_keys, start), Row(code, indices, start), False)
        with code.loop(0, k) as position:
            heap[position] = Entry(keys[position], position)
        heap.arrange(k)
        for_each_above(code, keys, k, size, lambda: heap.keys[0], lambda new: heap.sink(new, 0, k))
        # Each of the worst in turn takes the slot that the heap gives up, so the best ends first.
        with code.loop(0, k) as done:
            heap[k - 1 - done] = heap.pop(k - done)
    return (rows + share - 1) // share
