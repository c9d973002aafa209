"""The ops that ONNX Runtime's optimizer writes for tensors whose channels come last.

Each is the usual op between two transposes, which cancel from one layer to the next.
"""

from dataclasses import replace

from xdsl.ir import SSAValue

from qnnc.dialects.tensors import shape_of
from qnnc.errors import ModelError
from qnnc.frontend.onnx.node import CONVERTERS, Node, converts
from qnnc.frontend.onnx.ops.optimizer_fusions import fused_activation

_USUAL_OPS = {
    "com.microsoft.QLinearConv": ("QLinearConv", [0]),
    "com.microsoft.NhwcConv": ("Conv", [0, 1]),
    "com.microsoft.NhwcFusedConv": ("com.microsoft.FusedConv", [0, 3]),
    "com.microsoft.NhwcMaxPool": ("MaxPool", [0]),
    "com.ms.internal.nhwc.AveragePool": ("AveragePool", [0]),
    "com.ms.internal.nhwc.GlobalAveragePool": ("GlobalAveragePool", [0]),
    "com.ms.internal.nhwc.MaxPool": ("MaxPool", [0]),
}
"""With the inputs whose channels come last. Only NhwcConv's weights are among them."""


def channels_first(node: Node, value: SSAValue) -> SSAValue:
    if (rank := len(shape_of(value))) < 3:
        raise ModelError(f"shape {shape_of(value)} has no spatial axis")
    return node.transpose(value, (0, rank - 1, *range(1, rank - 1)))


def channels_last(node: Node, value: SSAValue) -> SSAValue:
    return node.transpose(value, (0, *range(2, len(shape_of(value))), 1))


@converts(*_USUAL_OPS)
def between_transposes(node: Node) -> SSAValue:
    op_type, images = _USUAL_OPS[node.op_type]
    is_last = op_type != "QLinearConv" or node.integer("channels_last", 0)
    tensors = list(node.tensors)
    for index in filter(node.has_input, images if is_last else ()):
        tensors[index] = node.tensor(index)._replace(value=channels_first(node, node.input(index)))
    results = CONVERTERS[op_type](replace(node, op_type=op_type, tensors=tensors))
    result = results[0] if isinstance(results, list) else results
    assert isinstance(result, SSAValue)
    if node.op_type.startswith("com.ms.internal"):
        result = fused_activation(node, result)
    return channels_last(node, result) if is_last else result
