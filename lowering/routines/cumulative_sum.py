"""Running sums down the columns of matrices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qnnc.artifact.sizes import estimate
from qnnc.dialects.tensors import DType
from qnnc.lowering.ir.expressions import scalar_attribute
from qnnc.lowering.ir.scalars import Row
from qnnc.lowering.ir.structured import Index, ScalarCode
from qnnc.lowering.routines import Routine, Tensors
from qnnc.lowering.routines.columns import combination, strip, strips

_TERMS_PER_TASK = 4096
_TYPICAL_LENGTH = 512


@dataclass(frozen=True)
class CumulativeSum(Routine):
    """Each row of sums is the one before it plus a row of terms."""

    NAME = "cumulative_sum"

    matrices: int
    rows: int
    columns: int
    dtype: DType
    is_exclusive: bool
    is_reversed: bool

    @property
    def inputs(self) -> Tensors:
        return [((self.matrices, self.rows, self.columns), self.dtype)]

    @property
    def results(self) -> Tensors:
        return self.inputs

    @property
    def tasks(self) -> int:
        return -(-self._strips // self._share)

    @property
    def _strips(self) -> int:
        return self.matrices * strips(self.columns)

    @property
    def _share(self) -> int:
        return max(1, _TERMS_PER_TASK // estimate(self.rows * self.columns, _TYPICAL_LENGTH))

    def emit_task(self, code: ScalarCode, task: Index, buffers: Sequence[Row]) -> None:
        first, across = task * self._share, strips(self.columns)
        add = combination("add", self.dtype)
        with code.loop(first, code.minimum(first + self._share, self._strips)) as number:
            start = number // across * (self.rows * self.columns)
            terms, sums = (each.after(start) for each in buffers)
            columns = strip(code, number % across, self.columns)

            def row(matrix: Row, step: Index) -> Row:
                place = self.rows - 1 - step if self.is_reversed else step
                return matrix.after(place * self.columns)

            with code.loop(0, code.minimum(self.rows, 1)), code.loop(*columns) as column:
                row(sums, 0)[column] = (
                    code.constant(scalar_attribute(np.zeros((), self.dtype)))
                    if self.is_exclusive
                    else row(terms, 0)[column]
                )
            with code.loop(1, self.rows) as step:
                before, after = row(sums, step - 1), row(sums, step)
                added = row(terms, step - int(self.is_exclusive))
                with code.loop(*columns) as column:
                    after[column] = code.inline(add, [before[column], added[column]])
