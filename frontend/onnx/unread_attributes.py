"""An attribute that its converter did not read may have been meant to change the result."""

from collections.abc import Sequence

import onnx
from onnx import helper

from qnnc.errors import UnsupportedError
from qnnc.frontend.emit.lazy_constants import is_empty
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.node import Node
from qnnc.frontend.onnx.sequence_forms import Item

HARMLESS = {
    # These concern only casts to float8, which read them, or training.
    "saturate": ("Cast", "CastLike", "QuantizeLinear"),
    "round_mode": ("Cast", "CastLike"),
    "ratio": ("Dropout",),
    "seed": ("Dropout",),
    "training_mode": ("com.microsoft.MatMulBnb4",),
    # This only lifts a check of ONNX Runtime's.
    "is_packed_batching": ("com.microsoft.RotaryEmbedding",),
    # These allow a rougher result than qnnc gives.
    "stash_type": (
        *("GroupNormalization", "LayerNormalization", "Range"),
        *("RMSNormalization", "SimplifiedLayerNormalization"),
    ),
    "accuracy_level": ("com.microsoft.MatMulNBits",),
    "softmax_precision": ("Attention",),
    "sorted": ("TopK",),
}
"""The attributes that no converter needs, each with its ops."""

READ_WHERE_NEEDED = {
    "BatchNormalization": ("momentum",),
    "Gemm": ("beta",),
    "MaxPool": ("storage_order",),
    "Pad": ("value",),
    "Resize": (
        *("antialias", "cubic_coeff_a", "exclude_outside"),
        *("extrapolation_value", "nearest_mode"),
    ),
    "com.microsoft.Attention": ("rotary_embedding_dim",),
    "com.microsoft.FusedGemm": ("beta",),
    "com.microsoft.GatherBlockQuantized": ("bits",),
    "com.microsoft.GroupQueryAttention": (
        *("k_norm_epsilon", "q_norm_epsilon", "qk_norm_epsilon"),
        *("kv_cache_bit_width", "qk_output", "rotary_interleaved"),
    ),
    "com.ms.internal.nhwc.MaxPool": ("storage_order",),
}
"""By op, the attributes that have an effect only in some modes, or with some operands."""


def check_attributes(node: Node, results: Sequence[Item]) -> None:
    """Refuse a node, once it is converted, if an attribute of it was ignored."""
    unread = [
        each.name
        for each in node.proto.attribute
        if each.name not in node.attributes_read and not _may_go_unread(node, each)
    ]
    # A converter returns early when there is nothing to compute.
    if unread and not any(isinstance(each, Tensor) and is_empty(each.value) for each in results):
        names = " and ".join(map(repr, unread))
        raise UnsupportedError(
            f"its attribute {names} is not supported"
            if len(unread) == 1
            else f"its attributes {names} are not supported"
        )


def _may_go_unread(node: Node, attribute: onnx.AttributeProto) -> bool:
    name = attribute.name
    return (
        node.op_type in HARMLESS.get(name, ())
        or name in READ_WHERE_NEEDED.get(node.op_type, ())
        or name.startswith("__")  # ONNX leaves such names to tools, for their own notes
        or _is_default(node, attribute)
    )


def _is_default(node: Node, attribute: onnx.AttributeProto) -> bool:
    if not onnx.defs.has(node.op_type, node.opset):
        return False
    declared = onnx.defs.get_schema(node.op_type, node.opset).attributes.get(attribute.name)
    if declared is None or declared.default_value.type != attribute.type:
        return False
    return helper.get_attribute_value(declared.default_value) == helper.get_attribute_value(
        attribute
    )
