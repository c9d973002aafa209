"""Writing to places that run-time indices name."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qnnc.dialects.tensors import DType
from qnnc.lowering.ir.scalars import Row
from qnnc.lowering.ir.structured import Index, ScalarCode
from qnnc.lowering.routines import Routine, Tensors
from qnnc.lowering.routines.columns import combination, strip, strips


@dataclass(frozen=True)
class Scatter(Routine):
    """From a matrix, `count` indices and as many rows of updates to the updated matrix."""

    NAME = "scatter"

    rows: int
    columns: int
    count: int
    dtype: DType
    combination: str

    @property
    def inputs(self) -> Tensors:
        return [*self.results, ((self.count,), np.int32), ((self.count, self.columns), self.dtype)]

    @property
    def results(self) -> Tensors:
        return [((self.rows, self.columns), self.dtype)]

    @property
    def tasks(self) -> int:
        return strips(self.columns)

    def emit_task(self, code: ScalarCode, task: Index, buffers: Sequence[Row]) -> None:
        (input, indices, updates, result), columns = buffers, strip(code, task, self.columns)
        combine = combination(self.combination, self.dtype)
        with code.loop(0, self.rows) as row:
            old, new = (each.after(row * self.columns) for each in (input, result))
            with code.loop(*columns) as column:
                new[column] = old[column]
        with code.loop(0, self.count) as position:
            row = indices.load_index(position)
            with code.when_less(row, self.rows):
                new, update = (
                    result.after(row * self.columns),
                    updates.after(position * self.columns),
                )
                with code.loop(*columns) as column:
                    new[column] = code.inline(combine, [new[column], update[column]])
