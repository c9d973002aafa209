"""Guessing how large a model's symbolic sizes will be. The guess decides speed, never a result."""

from qnnc.artifact.sizes import estimate, symbols_of
from qnnc.dialects.nn import LoopOp
from qnnc.dialects.nn.window import WindowOp
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import shape_of

_SIDE, _SMALLEST_SIDE = 224, 7
_FRAMES = 128
_FAR = 2**24


def usual_sizes(program: Program) -> dict[str, int]:
    """Of the symbols that windows slide along, or that count steps, and of such a model's batch.

    An image is 224 on a side, or enough to leave 7 after all strides. A signal leaves 128 frames.
    """
    usual: dict[str, int] = {}
    for op in program.steps:
        if isinstance(op, LoopOp):
            for name in (*op.defined, *symbols_of(op.steps)):
                usual.setdefault(name, _FRAMES)
        if isinstance(op, WindowOp):
            image = shape_of(op.result)[2:]
            is_signal = shape_of(op.operands[0])[2] == 1
            for size in image:
                for name in symbols_of(size):
                    stride = round(_FAR / estimate(size, _FAR))
                    wanted = stride * _FRAMES if is_signal else max(_SIDE, stride * _SMALLEST_SIDE)
                    usual[name] = max(usual.get(name, 1), min(wanted, _FAR))
    batches = symbols_of(*(shape[0] for shape in program.input_shapes.values() if shape))
    return usual and {**dict.fromkeys(batches, 1), **usual}
