"""The operands that ONNX's attention ops have in common: heads, caches and biases."""

from collections.abc import Sequence
from math import sqrt

from xdsl.ir import SSAValue

from qnnc.dialects.base import check_rank, require, require_equal
from qnnc.dialects.tensors import shape_of
from qnnc.errors import UnsupportedError
from qnnc.frontend.emit.lazy_constants import Value, shape_of_value
from qnnc.frontend.onnx.node import Node
from qnnc.frontend.onnx.ops.float16_rounding import rounded

BY_HEAD = "batch x heads x tokens x features"


def check_shape(role: str, value: Value, expected: Sequence[int | None]) -> None:
    """None stands for any size. A symbol takes the size that it is held against."""
    shape = shape_of_value(value)
    spelt = ", ".join("any" if size is None else str(size) for size in expected)
    message = f"its {role} must have shape ({spelt}), not {shape}"
    require(len(shape) == len(expected), message)
    for size, wanted in zip(shape, expected, strict=True):
        if wanted is not None:
            require_equal(size, wanted, message)


def refuse_inputs(node: Node, **indices: int) -> None:
    for name, index in indices.items():
        if node.has_input(index):
            raise UnsupportedError(f"its input {name} is not supported")


def head_count(node: Node, name: str) -> int:
    heads = node.integer(name)
    require(heads > 0, f"{name} must be positive, not {heads}")
    return heads


def split_heads(node: Node, role: str, value: SSAValue, heads: int) -> SSAValue:
    batch, tokens, width = check_rank(f"its {role}", value, 3, "batch x tokens x features")
    require(int(width) % heads == 0, f"{heads} heads cannot share {width} features of its {role}")
    return node.transpose(node.reshape(value, (batch, tokens, heads, width // heads)), (0, 2, 1, 3))


def join_heads(node: Node, value: SSAValue) -> SSAValue:
    batch, heads, tokens, width = shape_of(value)
    return node.reshape(node.transpose(value, (0, 2, 1, 3)), (batch, tokens, heads * width))


def check_heads(queries: SSAValue, keys: SSAValue, values: SSAValue) -> None:
    batch, heads, _, depth = check_rank("its query", queries, 4, BY_HEAD)
    check_shape("key, by head,", keys, (batch, None, None, depth))
    _, shared, count, _ = shape_of(keys)
    check_shape("value, by head,", values, (batch, shared, count, None))
    require(int(heads) % int(shared) == 0, f"{heads} heads cannot share {shared} heads of keys")


def default_scale(queries: SSAValue) -> float:
    return 1 / sqrt(shape_of(queries)[3])


def has_past(node: Node, index: int) -> bool:
    """Of keys at that input, and values at the next."""
    keys, values = node.has_input(index), node.has_input(index + 1)
    require(keys == values, "past keys and past values must come together")
    return keys


def as_cached(node: Node, index: int, new: SSAValue) -> SSAValue:
    """New keys or values, as a later run will find them in the cache at that input."""
    *leading, _, width = shape_of(new)
    check_shape("past", node.value(index), (*leading, None, width))
    return rounded(node, new, node.tensor(index).stated)


def with_past(node: Node, index: int, keys: SSAValue, values: SSAValue) -> list[SSAValue]:
    """Each after its past, if there is one."""
    if not has_past(node, index):
        return [keys, values]
    present = [
        node.call("Concat", node.value(each), as_cached(node, each, new), axis=2)
        for each, new in enumerate((keys, values), index)
    ]
    check_shape("past values", node.value(index + 1), (*node.shape(index)[:3], None))
    return present


def check_bias(role: str, bias: SSAValue, queries: SSAValue, keys: int | None) -> SSAValue:
    """It must broadcast to the scores."""
    shape, whole = shape_of(bias), (*shape_of(queries)[:3], keys)
    require(len(shape) <= 4, f"its {role} must have at most 4 axes, not shape {shape}")
    sizes = zip(shape, whole[4 - len(shape) :], strict=True)
    check_shape(role, bias, [1 if size == 1 else full for size, full in sizes])
    return bias
