"""A transposed convolution as ordinary ones, so that nothing multiplies an inserted zero.

With stride `s`, the outputs `r, r + s, r + 2s, ...` are a phase. They all see the same few taps of
the kernel, so a phase is a convolution with stride 1. The phases are then interleaved.
"""

from dataclasses import dataclass
from itertools import product

from xdsl.ir import SSAValue

from qnnc.artifact.sizes import always_holds, count_of, is_fixed, may_hold, sized_range, whole_range
from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import dtype_of, integers, shape_of
from qnnc.transforms.expansion.expander import Expander, Expansion
from qnnc.transforms.rewriting import rebuilt


@dataclass(frozen=True)
class _Phase:
    """One phase along one axis."""

    outputs: int
    taps: range
    """Descending, because a later tap sees an earlier input."""
    dilation: int = 1
    inputs: range = range(0)
    before: int = 0
    after: int = 0


def _phases(op: nn.TransposedConvolution, axis: int) -> list[_Phase]:
    window = op.window
    stride, dilation, padding = window.strides[axis], window.dilations[axis], window.padding[axis]
    size, total = shape_of(op.input)[2 + axis], shape_of(op.result)[2 + axis]
    phases: list[_Phase] = []
    for first in range(min(stride, total) if is_fixed(total) else stride):
        outputs = -((first - total) // stride)
        # Output `j` of the phase takes tap `k` from input `j + shifts[k]`.
        shifts = {
            tap: (first + padding - tap * dilation) // stride
            for tap in reversed(range(window.kernel[axis]))
            if (first + padding - tap * dilation) % stride == 0
        }
        if not shifts:
            phases.append(_Phase(outputs, range(0)))
            continue
        taps, start, stop = list(shifts), min(shifts.values()), max(shifts.values()) + outputs
        step = taps[1] - taps[0] if len(taps) > 1 else -1
        count = min(stop, size) - max(start, 0)
        inputs = sized_range(max(start, 0), count if may_hold(count) else 0)
        spacing = max(1, -step * dilation // stride)
        taken = range(taps[0], taps[-1] - 1, step)
        phases.append(
            _Phase(outputs, taken, spacing, inputs, inputs.start - start, stop - inputs.stop)
        )
    return phases


def _may_be_empty(phase: _Phase, size: int) -> bool:
    counts = (phase.outputs, *[count_of(phase.inputs)] * bool(phase.taps))
    return not is_fixed(size) and not all(always_holds(count - size) for count in counts)


def _cropped_afterwards(op: nn.TransposedConvolution, emit: Expander) -> SSAValue:
    """Without padding, each phase of the smallest image has a pixel."""
    window, shape = op.window, shape_of(op.result)
    extra = [
        max(more, window.strides[axis] - window.span(axis))
        for axis, more in enumerate(op.output_padding.get_values())
    ]
    whole = (
        (size - 1) * window.strides[axis] + window.span(axis) + extra[axis]
        for axis, size in enumerate(shape_of(op.input)[2:])
    )
    uncut = {"padding": integers((0, 0, 0, 0)), "output_padding": integers(extra)}
    larger = rebuilt(op, op.operands, (*shape[:2], *whole), dtype_of(op.result), **uncut)
    return emit(nn.SliceOp(emit(larger), [*map(sized_range, (0, 0, *window.padding[:2]), shape)]))


class ExpandTransposedConvolution(Expansion):
    root = nn.TransposedConvolution

    def expand(self, op: nn.TransposedConvolution, emit: Expander) -> SSAValue:
        rows, columns = phases = _phases(op, 0), _phases(op, 1)
        sides = zip(phases, shape_of(op.input)[2:], strict=True)
        if any(_may_be_empty(phase, size) for side, size in sides for phase in side):
            return _cropped_afterwards(op, emit)
        groups, dtype = op.groups.value.data, dtype_of(op.result)
        batch, inputs = shape_of(op.input)[:2]
        _, width, *kernel = shape_of(op.weights)
        by_group = emit(nn.ReshapeOp(op.weights, (groups, inputs // groups, width, *kernel)))
        filters = emit(nn.TransposeOp(by_group, (0, 2, 1, 3, 4)))
        filters = emit(nn.ReshapeOp(filters, (groups * width, inputs // groups, *kernel)))

        def convolve(row: _Phase, column: _Phase) -> SSAValue:
            if not (row.inputs and column.inputs):
                shape = (batch, groups * width, row.outputs, column.outputs)
                return emit(nn.BroadcastOp(emit.constant(0, dtype), shape))
            planes = whole_range(batch), range(inputs)
            image = nn.SliceOp(op.input, [*planes, row.inputs, column.inputs])
            taps = nn.SliceOp(filters, [*map(range, shape_of(filters)[:2]), row.taps, column.taps])
            padding = (row.before, column.before, row.after, column.after)
            window = nn.Window((1, 1), (1, 1), (row.dilation, column.dilation), padding)
            geometry = nn.convolution_properties(window, groups)
            if not isinstance(op, qnn.QuantizedProduct):
                return emit(nn.Conv2DOp(emit(image), emit(taps), **geometry))
            operands = emit(image), op.input_zero_point, emit(taps), op.weight_zero_point
            return emit(qnn.Conv2DOp(*operands, dtype, **geometry))

        images = [convolve(*pair) for pair in product(rows, columns)]
        return emit(nn.InterleaveOp(images, (len(rows), len(columns))))


class RequantizeEachPhase(Expansion):
    """Requantizing first lets it fuse with each phase, and leaves only bytes to interleave."""

    root = qnn.RequantizeOp | qnn.RescaleOp

    def expand(self, op: qnn.RequantizeOp | qnn.RescaleOp, emit: Expander) -> SSAValue | None:
        woven = op.input.owner
        if not op.input.has_one_use() or not _treats_pixels_alike(op):
            return None
        crop = woven if isinstance(woven, nn.SliceOp) and woven.input.has_one_use() else None
        if crop and crop.ranges[:2] == [*map(whole_range, shape_of(crop.input)[:2])]:
            woven = crop.input.owner
        if not isinstance(woven, nn.InterleaveOp):
            return None
        phases = [
            emit(rebuilt(op, [phase, *op.operands[1:]], shape_of(phase), dtype_of(op.result)))
            for phase in woven.inputs
        ]
        whole = emit(nn.InterleaveOp(phases, woven.period.get_values()))
        return emit(nn.SliceOp(whole, crop.ranges)) if crop else whole


def _treats_pixels_alike(op: qnn.RequantizeOp | qnn.RescaleOp) -> bool:
    if isinstance(op, qnn.RequantizeOp):
        return (op.channel_axis or 0) <= 1
    is_per_image = all(size == 1 for each in op.operands[1:] for size in shape_of(each)[-2:])
    return is_per_image and shape_of(op.input) == shape_of(op.result)


PATTERNS = [ExpandTransposedConvolution(), RequantizeEachPhase()]
