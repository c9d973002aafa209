"""Leaving out the logits that generating does not need. They are a fifth of a prompt's work."""

import onnx
from onnx import TensorProto, helper

from qnnc.frontend.onnx.opsets import opset_of

_BY_TOKEN = {"MatMul", "MatMulNBits", "MatMulBnb4", "Add", "Mul", "Div", "Tanh", "Cast"}
_FIRST_OPSET = 10
_PREFIX = "qnnc.last_token."


def keep_last_logits(model: onnx.ModelProto) -> None:
    """Takes only the last token into the head's product, if the graph ends in a plain one."""
    graph = model.graph
    if opset_of(model) < _FIRST_OPSET or (head := _head(graph)) is None:
        return
    bounds = {"start": -1, "end": 2**31, "axis": -2}
    tensors = [
        helper.make_tensor(_PREFIX + n, TensorProto.INT64, [1], [v]) for n, v in bounds.items()
    ]
    graph.initializer.extend(tensors)
    operands = [graph.node[head].input[0], *(each.name for each in tensors)]
    graph.node[head].input[0] = sliced = _PREFIX + "state"
    graph.node.insert(head, helper.make_node("Slice", operands, [sliced]))
    for each in graph.output:
        if each.name == "logits" and len(sizes := each.type.tensor_type.shape.dim) == 3:
            sizes[1].dim_value = 1


def _head(graph: onnx.GraphProto) -> int | None:
    """The product with weights from which the logits follow, token by token, and nothing else."""
    makers = {name: index for index, node in enumerate(graph.node) for name in node.output}
    variables = {each.name for each in graph.input} - {each.name for each in graph.initializer}
    for node in graph.node:
        if not variables.isdisjoint(node.input) or any(
            each.HasField("g") for each in node.attribute
        ):
            variables.update(node.output)
    read = [*(name for node in graph.node for name in node.input), *(n.name for n in graph.output)]
    name = "logits"
    while name in makers and read.count(name) == 1:
        node = graph.node[makers[name]]
        if node.op_type not in _BY_TOKEN or not variables.isdisjoint(node.input[1:]):
            return None
        if node.op_type.startswith("MatMul"):
            return makers[name]
        name = node.input[0]
    return None
