"""Pooling the bins of boxes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT32, Shape
from qnnc.lowering.ir.expressions import Expr, at_least, at_most, literal, maximum, where
from qnnc.lowering.ir.scalars import Row, apply
from qnnc.lowering.ir.size_values import INDEX
from qnnc.lowering.ir.structured import Index, ScalarCode, Variable
from qnnc.lowering.routines import Routine, Tensors

_Tap = tuple[Index, SSAValue]
"""A pixel's position along an axis, and its weight."""


@dataclass(frozen=True)
class RoiAlign(Routine):
    """From images, boxes and indices within the batch to `nn.roi_align`'s result."""

    NAME = "roi_align"

    images: Shape
    boxes: int
    bins: Shape
    samples: int
    is_max: bool

    @property
    def inputs(self) -> Tensors:
        return [(self.images, np.float32), ((self.boxes, 4), np.float32), ((self.boxes,), np.int32)]

    @property
    def results(self) -> Tensors:
        return [((self.tasks, self.images[3]), np.float32)]

    @property
    def tasks(self) -> int:
        return self.boxes * prod(self.bins)

    def emit_task(self, code: ScalarCode, task: Index, buffers: Sequence[Row]) -> None:
        """A task is one bin. Its channels are the innermost loop, as they share weights."""
        (images, boxes, indices, results), (_, height, width, channels) = buffers, self.images
        (rows, columns), number = self.bins, task // prod(self.bins)
        box, totals = boxes.after(number * 4), results.after(task * channels)
        image = images.after(indices.load_index(number) * (height * width * channels))
        down = _Axis(code, box.after(1), task // columns % rows, rows, height, self.samples)
        across = _Axis(code, box, task % columns, columns, width, self.samples)
        combine = maximum if self.is_max else Expr.__add__

        def add_sample(total: Expr, *terms: Expr) -> Expr:
            return combine(total, reduce(combine, map(Expr.__mul__, terms[:4], terms[4:])))

        def finish(total: Expr, *counts: Expr) -> Expr:
            return total + 0 if self.is_max else total / at_least(counts[0] * counts[1], 1)

        # The samples outside are skipped, so their zeros are there from the start.
        nothing = literal(-np.inf if self.is_max else 0, FLOAT32)
        start = apply(
            code, lambda y, x: where(y & x, nothing, 0), down.is_whole(), across.is_whole()
        )
        with code.loop(0, channels) as channel:
            totals[channel] = start
        with down.samples_inside() as upright, across.samples_inside() as level:
            corners = list(product(upright, level))
            weights = [code.make(arith.MulfOp, v, u) for (_, v), (_, u) in corners]
            pixels = [image.after((y * width + x) * channels) for (y, _), (x, _) in corners]
            with code.loop(0, channels) as channel:
                values = (pixel[channel] for pixel in pixels)
                totals[channel] = apply(code, add_sample, totals[channel], *weights, *values)
        with code.loop(0, channels) as channel:
            totals[channel] = apply(code, finish, totals[channel], down.count, across.count)


class _Axis:
    """The samples of one bin along one axis. Counts and positions are held as floats."""

    def __init__(
        self, code: ScalarCode, box: Row, bin: Index, bins: int, pixels: int, samples: int
    ) -> None:
        """`box` has the start along this axis, and two places on the extent."""
        self._code, self._pixels, self._extent = code, pixels, _real(code, pixels)
        self._size = apply(code, lambda extent: extent / bins, box[2])
        self._start = apply(code, lambda a, b, c: a + b * c, box[0], _real(code, bin), self._size)
        self.count = _real(code, samples) if samples else apply(code, _adaptive_count, self._size)

    def is_whole(self) -> SSAValue:
        """Whether there are samples, and all lie inside the image."""

        def test(start: Expr, size: Expr, count: Expr, extent: Expr) -> Expr:
            ends = (_place(each, start, size, count) for each in (count * 0, count - 1))
            return reduce(Expr.__and__, (_is_inside(end, extent) for end in ends), count > 0)

        return apply(self._code, test, self._start, self._size, self.count, self._extent)

    @contextmanager
    def samples_inside(self) -> Iterator[tuple[_Tap, _Tap]]:
        code, extent = self._code, self._extent
        with code.loop(0, _index(code, self.count)) as sample:
            place = apply(code, _place, _real(code, sample), self._start, self._size, self.count)
            with code.when(apply(code, _is_inside, place, extent)):
                place = apply(
                    code, lambda at, end: at_most(at_least(at, 0), end - 1), place, extent
                )
                # float32 may round the last pixel of a long axis up.
                low = code.minimum(_index(code, place), self._pixels - 1)
                fraction = code.make(arith.SubfOp, place, _real(code, low))
                high = code.minimum(low + 1, self._pixels - 1)
                yield (low, apply(code, lambda part: 1 - part, fraction)), (high, fraction)


def _adaptive_count(size: Expr) -> Expr:
    size = at_most(at_least(size, 0), nn.RoiAlignOp.MOST_SAMPLES)
    whole = size.astype(np.int32).astype(FLOAT32)
    return where(whole < size, whole + 1, whole)


def _place(sample: Expr, start: Expr, size: Expr, count: Expr) -> Expr:
    return start + (sample + 0.5) * size / count


def _is_inside(place: Expr, extent: Expr) -> Expr:
    return ((place > -1) | place.equals(-1)) & ((place < extent) | place.equals(extent))


def _real(code: ScalarCode, index: Index) -> SSAValue:
    if type(index) is int:
        word = code.constant(IntegerAttr(index, i32))
    else:
        word = code.emit(arith.IndexCastOp(code.value(index), i32))
    return apply(code, lambda whole: whole.astype(FLOAT32), word)


def _index(code: ScalarCode, real: SSAValue) -> Variable:
    word = apply(code, lambda value: value.astype(np.int32), real)
    return Variable(code, code.make(arith.IndexCastOp, word, INDEX))
