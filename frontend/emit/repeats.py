"""Repeating a tensor's own elements, to tile it or to pad it."""

from collections.abc import Sequence
from operator import mul
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import (
    is_fixed,
)
from qnnc.dialects import nn
from qnnc.dialects.tensors import shape_of
from qnnc.frontend.emit.formulas import number, positions, value_of
from qnnc.frontend.emit.node import BaseNode


def repeat(
    node: BaseNode, input: SSAValue, counts: Sequence[int], *, each_element: bool
) -> SSAValue:
    """Repeat each axis as a whole, or else each element along it."""
    narrow: list[int] = []
    wide: list[int] = []
    for size, count in zip(shape_of(input), counts, strict=True):
        if count == 1:
            narrow.append(size)
            wide.append(size)
        else:
            narrow += (size, 1) if each_element else (1, size)
            wide += (size, count) if each_element else (count, size)
    repeated = node.emit(nn.BroadcastOp(node.reshape(input, narrow), wide))
    return node.reshape(repeated, list(map(mul, shape_of(input), counts)))


def pad_with_own_cells(
    node: BaseNode, input: SSAValue, low: list[int], high: list[int], mode: Any
) -> SSAValue:
    for axis, (before, after) in enumerate(zip(low, high, strict=True)):
        if not before and not after:
            continue
        if is_fixed(size := shape_of(input)[axis], before, after):
            node.allowance.check([before + size + after], 4)
            cells = np.pad(np.arange(size, dtype=np.int32), (before, after), mode)
        else:
            cells = value_of(_own_cells(node, size, before, after, mode))
        input = node.gather(input, cells, axis)
    return input


def _own_cells(node: BaseNode, size: int, before: int, after: int, mode: str) -> Any:
    """The padding must not be wider than what it repeats."""
    for width in (before, after):
        node.assume(width)
        node.assume(0 if mode == "edge" else size - (mode == "reflect") - width)
    cells = positions(node, before + size + after, np.int32, size, before)
    cells, last = cells - number(cells, before), number(cells, size - 1)
    if mode == "edge":
        return cells.clip(0, last)
    if mode == "reflect":
        return last - abs(last - abs(cells))
    if mode == "symmetric":
        return np.minimum(np.maximum(cells, -1 - cells), 2 * last + 1 - cells)
    return np.where(cells > last, cells - last - 1, cells)  # a negative one counts from the end
