"""Products with weights that stay packed. Each thread takes a column, for all of a tile's rows.

It unpacks its weights in registers, and sums in the order that the generic states. The inputs pass
through shared memory, where all the threads read each at once. A piece is up to four words of a
block, and is loaded while the one before it is multiplied.
"""

from collections.abc import Iterator, Sequence
from math import gcd, prod

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, f32, i32
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import estimate, may_hold
from qnnc.codegen.gpu.hardware import BLOCK_THREADS, is_warp_wide
from qnnc.codegen.targets import GpuTarget
from qnnc.dialects import kernel
from qnnc.dialects.tensors import FLOAT32
from qnnc.lowering.implementations.choice import Choice, Tile
from qnnc.lowering.implementations.gpu.accesses import Strip
from qnnc.lowering.implementations.packed import NAME, checked_product, checked_tile
from qnnc.lowering.implementations.packed.panel import Panel
from qnnc.lowering.implementations.record import ChainRows, Implementation, Option
from qnnc.lowering.ir import packed_products as packed
from qnnc.lowering.ir.expressions import Expr, fma, where
from qnnc.lowering.ir.nest import Nest
from qnnc.lowering.ir.packed_products import PANEL, PackedProduct
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import shuffles
from qnnc.lowering.kernels.blocks import Blocking, Grid, LayerBlock
from qnnc.lowering.kernels.layers import Layer
from qnnc.lowering.kernels.plane import Plane, merge_loops
from qnnc.lowering.kernels.threads import ThreadCode

_HEIGHTS = (1, 2, 4, 8)
_SHARED_WORDS = 2048
_UNPACKING = 4
"""It takes as long as so many rows' products."""
_TOP_BITS = -0x7F7F7F80

Values = Sequence[SSAValue]


def _instruction(product: PackedProduct, target: GpuTarget) -> str:
    dtype = np.int8 if product.is_quantized else np.float32
    usable = (each for each in target.instructions if not is_warp_wide(each))
    return next(each.name for each in usable if (each.lhs, each.rhs) == (dtype, dtype))


def _options(nest: Nest, target: GpuTarget) -> Iterator[Option]:
    if (product := PackedProduct.match(nest)) and product.has_tables(nest):
        count, across = nest.shape[0], -(-prod(nest.shape[1:]) // BLOCK_THREADS)
        for height in (each for each in _HEIGHTS if each == 1 or may_hold(count - each)):
            waves = -(-across * -(-estimate(count) // height) // target.multiprocessors)
            tile = Tile(height, BLOCK_THREADS)
            choice = Choice(NAME, _instruction(product, target), tile, packed=True)
            yield Option(waves * prod(nest.reduction) * (height + _UNPACKING), choice)


def _divide(layer: Layer, target: GpuTarget, _: ChainRows) -> Grid:
    assert layer.reduction is not None
    name = _instruction(checked_product(nest := layer.reduction.nest), target)
    runs = merge_loops(nest.extents, range(3, 6), layer.reduction.streams[:1])
    heights = _HEIGHTS if all(each.strides == (1,) for each in runs) else ()  # of a dense input
    tile = checked_tile(nest, target, [(name, Tile(each, BLOCK_THREADS)) for each in heights])
    return Grid(Blocking(Plane(layer.shape, (0,), (1, 2)), *tile))


def _vectorize(code: ThreadCode, block: LayerBlock) -> None:
    """A step of a decoder has one row, and takes no longer than it would in a tile of one."""
    count, height = block.rows.stop - block.rows.start, block.blocking.height
    if height == 1 or not may_hold(1 - block.layer.shape[0]):
        return _Tile(code, block, height).emit()
    with code.when_less(count, 2):
        _Tile(code, block, 1).emit()
    with code.when_less(1, count):
        _Tile(code, block, height).emit()


PACKED = Implementation(
    name=NAME,
    priority=10,
    options=_options,
    assumes=lambda nest: checked_product(nest).tables,
    divide=_divide,
    vectorize=_vectorize,
)


class _Tile:
    """Its sums have a lane for each row. One that overhangs repeats the last row or column."""

    def __init__(self, code: ThreadCode, block: LayerBlock, height: int) -> None:
        self.code, self.block, self.height = code, block, height
        self.product = product = checked_product(nest := block.reduction.nest)
        column = code.minimum(block.columns.start + code.thread, block.columns.stop - 1)
        self.panel = Panel(code, block.reduction, product, column // PANEL, column % PANEL, 1)
        self.words = gcd(product.words, 4)
        """Of a piece."""
        self.in_block = product.words // self.words
        self.pieces = nest.reduction[0] * self.in_block
        self.packing = 4 if product.is_quantized else 1
        """The inputs in a word."""
        self.input_words = self.words * nest.reduction[2] // self.packing
        self.pitch, self.shared = _SHARED_WORDS // height, code.workspace(_SHARED_WORDS)

    def emit(self) -> None:
        code, at_once = self.code, self.pitch // self.input_words

        def take_step(step: Index, carried: Values) -> Values:
            first = step * at_once
            count = code.minimum(self.pieces - first, at_once)
            self._stage(first * self.input_words, count * self.input_words)
            carried = code.fold(count, carried, lambda n, values: self._take(first, n, values))
            code.barrier()
            return carried

        sums = code.splat(FloatAttr(0, f32), self.height), self._integers(0, self.height)
        total, *_ = code.fold(-(-self.pieces // at_once), [*sums, *self._load(0)], take_step)
        self._finish(total)

    def _integers(self, value: int, lanes: int = 1) -> SSAValue:
        return self.code.splat(IntegerAttr(value, i32), lanes)

    def _row(self, number: Index) -> Index:
        return self.code.minimum(self.block.rows.start + number, self.block.rows.stop - 1)

    def _stage(self, first: Index, count: Index) -> None:
        code = self.code
        with code.loop(code.thread, count, BLOCK_THREADS) as word:
            for row in range(self.height):
                buffer, start = self.panel.place(packed.INPUT, 0, row=self._row(row))
                inputs = code.load(buffer, start + (first + word) * self.packing, self.packing)
                code.store(
                    shuffles.retyped(code, inputs, i32), self.shared, row * self.pitch + word
                )
        code.barrier()

    def _load(self, piece: Index) -> Values:
        """Its zero point, its scale and its words."""
        panel, block, first = self.panel, piece // self.in_block, piece % self.in_block * self.words
        words = (panel.load(packed.WORDS, block, first + each) for each in range(self.words))
        return [panel.load(packed.ZERO_POINT, block), panel.load(packed.SCALE, block), *words]

    def _take(self, first: Index, number: Index, carried: Values) -> Values:
        code, (total, sum, zero_point, scale, *words) = self.code, carried
        ahead = self._load(code.minimum(first + number + 1, self.pieces - 1))
        inputs = self._inputs(number * self.input_words)
        scale = self.panel.apply(self.product.scales.widened, scale)
        if self.product.is_quantized:
            sum = self._add_integers(sum, inputs, words)
            return [*self._end_piece(first + number, total, sum, zero_point, scale), *ahead]
        for word in words:
            for shift in map(self._integers, packed.shifts(self.product.bits).tolist()):
                weight = self.panel.apply(self.product.real_weight, word, shift, zero_point, scale)
                factors = code.from_words(next(inputs), FLOAT32), self._for_each_row(weight)
                total = self.panel.apply(fma, *factors, total)
        return [total, sum, *ahead]

    def _inputs(self, start: Index) -> Iterator[SSAValue]:
        """A piece's words in turn, each with a lane for each row."""
        code, width, rows = self.code, min(4, self.input_words), range(self.height)
        for at in range(0, self.input_words, width):
            runs = [code.load(self.shared, start + (n * self.pitch + at), width) for n in rows]
            for word in range(width):
                yield shuffles.shuffle(code, runs, [row * width + word for row in rows])

    def _for_each_row(self, value: SSAValue) -> SSAValue:
        return shuffles.shuffle(self.code, [value], [0] * self.height)

    def _add_integers(self, sum: SSAValue, inputs: Iterator[SSAValue], words: Values) -> SSAValue:
        """The instruction takes signed bytes, so a weight of 8 bits is `(w - 128) - (-128)`."""
        bits, apply = self.product.bits, self.panel.apply
        mask = (2**bits - 1) * 0x01010101
        for word in words:
            if bits == 8:
                input, top = next(inputs), self._integers(_TOP_BITS)
                sum = self._dot(sum, input, self.code.emit(arith.XOrIOp(word, top)))
                sum = apply(
                    Expr.__sub__, sum, self._dot(self._integers(0, self.height), input, top)
                )
            else:
                for shift in range(0, 8, bits):
                    field = apply(lambda word, shift=shift: word >> shift & mask, word)
                    sum = self._dot(sum, next(inputs), field)
        return sum

    def _dot(self, sums: SSAValue, inputs: SSAValue, weights: SSAValue) -> SSAValue:
        code, name = self.code, _instruction(self.product, self.code.target)
        pairs, rhs = zip(*map(code.lanes_of, (sums, inputs)), strict=True), code.lanes_of(weights)
        return code.vector_of(
            [code.emit(kernel.DotWordsOp(name, [n], [lhs], rhs)) for n, lhs in pairs]
        )

    def _end_piece(
        self, piece: Index, total: SSAValue, sum: SSAValue, *of_block: SSAValue
    ) -> Values:
        """If it ends a block, that block's sum joins the total."""
        code, apply = self.code, self.panel.apply

        def by_row(input: int) -> SSAValue:
            rows = (self._row(each) for each in range(self.height))
            loaded = [self.panel.load(input, piece // self.in_block, row=each) for each in rows]
            return shuffles.shuffle(code, loaded, range(self.height))

        zero_point, scale = map(self._for_each_row, of_block)
        whole = apply(
            Expr.__add__, sum, apply(packed.block_start, zero_point, by_row(packed.INPUT_SUM))
        )
        ended = apply(packed.with_block, total, whole, by_row(packed.INPUT_SCALE), scale)
        left = code.emit(
            arith.IndexCastOp(code.value((self.in_block - 1) - piece % self.in_block), i32)
        )
        left = self._for_each_row(code.vector_of([left]))
        return [
            apply(lambda left, going_on, ended: where(left > 0, going_on, ended), left, *each)
            for each in ((total, ended), (sum, self._integers(0, self.height)))
        ]

    def _finish(self, total: SSAValue) -> None:
        """Through shared memory, so that a loop can take the rows."""
        code, (rows, columns) = self.code, (self.block.rows, self.block.columns)
        for row in range(self.height):
            own = code.as_words(shuffles.shuffle(code, [total], [row]))
            code.store(own, self.shared, code.thread + row * BLOCK_THREADS)
        column = columns.start + code.thread
        with code.when_less(column, columns.stop), code.loop(*rows) as row:
            place = (row - rows.start) * BLOCK_THREADS + code.thread
            own = code.from_words(code.load(self.shared, place, 1), FLOAT32)
            own = self.panel.apply(packed.as_state, own) if self.product.is_quantized else own
            Strip(code, self.block.plane, 1).finish(self.block.layer, row, column, own)
