"""Finding the tensors of a quantized graph that stand for tensors of its float original."""

from onnx import NodeProto, TensorProto, helper

from qnnc.quantization.graph import LAYOUT_OPS, Graph
from qnnc.quantization.layers import is_product

CLAMPS = ("Clip", "Relu")

_STORED_SUFFIX = "_quantized"
# The input at which an op with an integer result has that result's scale and zero point.
_RESULT_SCALE = {
    **dict.fromkeys(("QLinearAdd", "QLinearConv", "QLinearMatMul", "QLinearMul"), 6),
    **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearSoftmax"), 3),
    **dict.fromkeys(("QLinearLeakyRelu", "QLinearSigmoid"), 3),
    "QGemm": 7,
    "QLinearConcat": 0,
}
_MASKING = frozenset({"Add", "QLinearAdd", "Sub", "Where", "QLinearWhere"})
_BEFORE_SOFTMAX = LAYOUT_OPS | _MASKING | {"Cast", "Clip", "Concat", "Div", "Expand", "Max", "Mul"}
_BEFORE_SOFTMAX |= {"DequantizeLinear", "QLinearMul", "QuantizeLinear", "Slice"}


def pair_tensors(quantized: Graph, floats: Graph) -> dict[str, str]:
    """The original of each tensor that has one. It may add nodes that change no result."""
    types = floats.infer_types()
    variables, masked = floats.variables(), masked_tensors(floats)
    originals = {
        name
        for name in variables - masked
        if name not in types or types[name].type.tensor_type.elem_type in (0, TensorProto.FLOAT)
    }
    _expose_integer_results(quantized, originals)
    computed = quantized.variables()
    pairs = {name: name for name in quantized.producers if name in originals and name in computed}
    ours = [node for node in quantized.nodes if is_product(node) and node.output[0] in computed]
    theirs = [node for node in floats.nodes if is_product(node) and node.output[0] in variables]
    # Exporting a model a second time renames everything, but keeps the order.
    is_renamed = all(node.output[0] not in pairs for node in ours)
    if is_renamed and [node.op_type for node in ours] == [node.op_type for node in theirs]:
        outputs = {name: name for name in pairs if name in quantized.output_names}
        results = (_result(floats, *each, quantized) for each in zip(theirs, ours, strict=True))
        pairs = outputs | {own: name for own, name in results if name in originals}
    return _past_activations(pairs, quantized, floats)


def _past_activations(pairs: dict[str, str], quantized: Graph, floats: Graph) -> dict[str, str]:
    """What a ReLU discards does not count, even where a quantizer has taken over its job."""
    paired, moved = set(pairs.values()), dict(pairs)
    for own, name in pairs.items():
        activation = floats.only_reader(name)
        if activation is None or activation.op_type not in CLAMPS:
            continue
        readers = {node.op_type for node in quantized.readers[own]}
        if activation.output[0] not in paired and readers == {"QuantizeLinear"}:
            moved[own] = activation.output[0]
        elif activation.output[0] in paired and readers == {activation.op_type}:
            del moved[own]
    return moved


def _result(floats: Graph, theirs: NodeProto, ours: NodeProto, quantized: Graph) -> tuple[str, str]:
    """Of the same product in both graphs, with the bias and batch norm that may be folded in it."""

    def last(graph: Graph, node: NodeProto) -> str:
        while (reader := graph.only_reader(node.output[0])) is not None:
            is_sum = node.op_type == "MatMul" and reader.op_type == "Add"
            has_bias = is_sum and not graph.variables().issuperset(reader.input)
            if not has_bias and reader.op_type != "BatchNormalization":
                break
            node = reader
        return node.output[0]

    return last(quantized, ours), last(floats, theirs)


def masked_tensors(graph: Graph) -> set[str]:
    """Attention masks, and the scores on their way from a mask to a softmax.

    Their huge values would swamp any measure of error, although the softmax ignores them.
    """
    softmaxes = (node for node in graph.nodes if node.op_type in ("Softmax", "QLinearSoftmax"))
    region = graph.upstream(
        (node.input[0] for node in softmaxes), lambda node: node.op_type in _BEFORE_SOFTMAX
    )
    scores, masked = set[str](), set[str]()
    for node in graph.nodes:
        if region.isdisjoint(node.output):
            continue
        is_unmasked = node.op_type not in _MASKING and masked.isdisjoint(node.input)
        if is_product(node) or (is_unmasked and not scores.isdisjoint(node.input)):
            scores.update(node.output)
        elif node.op_type in _BEFORE_SOFTMAX:
            masked.update(node.output)
    return masked - set(graph.output_names)


def _expose_integer_results(graph: Graph, originals: set[str]) -> None:
    """In QOperator form `x` is the integers `x_quantized`. Dequantize and quantize those again."""
    nodes: list[NodeProto] = []
    for node in graph.nodes:
        nodes.append(node)
        stored = node.output[0]
        name, at = stored.removesuffix(_STORED_SUFFIX), _RESULT_SCALE.get(node.op_type)
        if at is None or name not in originals or name in graph.producers:
            continue
        if parameters := node.input[at : at + 2]:
            node.output[0] = graph.fresh_name(stored)
            nodes += [
                helper.make_node("DequantizeLinear", [node.output[0], *parameters], [name]),
                helper.make_node("QuantizeLinear", [name, *parameters], [stored]),
            ]
    graph.nodes = nodes
    graph.refresh()
