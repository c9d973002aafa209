"""Appending tokens to a cache."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from math import gcd, prod

import numpy as np
from xdsl.dialects import memref
from xdsl.dialects.builtin import FloatAttr, f32
from xdsl.ir import SSAValue

from qnnc.dialects.base import with_extent
from qnnc.dialects.tensors import Shape
from qnnc.lowering.ir.scalars import Row, compare
from qnnc.lowering.ir.structured import Index, ScalarCode
from qnnc.lowering.routines import Routine, Tensors


@dataclass(frozen=True)
class Append(Routine):
    """From the operands of `nn.append`, with a start for each sequence that is within the past."""

    NAME = "append"

    present: Shape
    past: int
    new: int
    lanes: int
    may_share: bool
    """Whether it looks if the past lies where the present does. It then writes only what is new."""

    @property
    def inputs(self) -> Tensors:
        tokens = [(with_extent(self.present, 2, n), np.float32) for n in (self.past, self.new)]
        return [*tokens, (self.present[:1], np.int32)]

    @property
    def results(self) -> Tensors:
        return [(self.present, np.float32)]

    @property
    def tasks(self) -> int:
        return prod(self.present[:2])

    def emit_task(self, code: ScalarCode, task: Index, buffers: Sequence[Row]) -> None:
        (past, new, starts, present), (_, heads, capacity, width) = buffers, self.present
        start = code.minimum(starts.load_index(task // heads), capacity)
        end, lanes = code.minimum(start + self.new, capacity), gcd(width, self.lanes)

        def write(first: Index, stop: Index, element: Callable[[Index], SSAValue]) -> None:
            written = present.after((task * capacity + first) * width)
            with code.loop(0, (stop - first) * width, lanes) as place, code.lanes(lanes) as lane:
                written[place + lane] = element(place + lane)

        write(start, end, new.after(task * (self.new * width)).__getitem__)
        with ExitStack() as conditions:
            if self.may_share:
                address = memref.ExtractAlignedPointerAsIndexOp.get
                addresses = (code.emit(address(each.buffer)) for each in (past, present))
                conditions.enter_context(code.when(compare(code, "ne", *addresses)))
            write(0, start, past.after(task * (self.past * width)).__getitem__)
            write(end, capacity, lambda _: code.constant(FloatAttr(0, f32)))
