"""Ops that make or read an optional tensor."""

from onnx import AttributeProto

from qnnc.artifact.sizes import may_hold
from qnnc.dialects.tensors import BOOL
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.node import Node, converts
from qnnc.frontend.onnx.sequence_forms import Listed, Maybe, TensorSequence
from qnnc.frontend.onnx.sequences import length_of, tensor_at


def _held(node: Node) -> TensorSequence:
    """From opset 18 on, a plain tensor or no input at all may stand for one."""
    if isinstance(given := node.containers.get(0), Maybe):
        return given.held
    if given is not None:
        raise UnsupportedError("optional sequences are not supported")
    return Listed((node.tensor(0),) if node.has_input(0) else ())


@converts("Optional")
def optional(node: Node) -> Maybe:
    node.attribute("type", AttributeProto.TYPE_PROTO, None)  # which the first tensor tells too
    return Maybe(_held(node))


@converts("OptionalHasElement")
def optional_has_element(node: Node) -> Tensor:
    return Tensor(node.less(0, node.number(length_of(_held(node)))), BOOL)


@converts("OptionalGetElement")
def optional_get_element(node: Node) -> Tensor:
    if not may_hold(room := length_of(held := _held(node)) - 1):
        raise ModelError("its input holds nothing")
    node.assume(room)
    return tensor_at(node, held, 0)
