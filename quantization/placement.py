"""Which tensors are quantized, and which of their readers see the quantized values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import onnx
from onnx import NodeProto, TensorProto

from qnnc.errors import QnncError, UnsupportedError
from qnnc.frontend.onnx.graph_queries import describe, op_type_of, with_inner_nodes
from qnnc.frontend.onnx.node import node_name
from qnnc.quantization.graph import LAYOUT_OPS, Graph
from qnnc.quantization.layers import CONVOLUTION_OPS, PRODUCT_OPS, Layer
from qnnc.quantization.subgraphs import is_left_float, listed

_ACTIVATIONS = frozenset(
    {"Clip", "Div", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Mul"}
    | {"BatchNormalization", "PRelu", "Relu", "Sigmoid", "Softplus", "Tanh"}
)
_JOINS = frozenset({"Add", "Sub", "Concat"})
_WINDOWS = frozenset({"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool", "Resize"})
_KEEP_VALUES = LAYOUT_OPS | {"GlobalMaxPool", "MaxPool"}
_BETWEEN_CONVOLUTIONS = _ACTIVATIONS | _JOINS | _WINDOWS | LAYOUT_OPS | {"Pad", "Slice", "Split"}
# Exporters write a layer norm with ReduceMean, and an RMS norm with Pow.
_NORMS = ("LayerNormalization", "RMSNormalization", "Pow", "ReduceMean")


@dataclass(eq=False)
class Site:
    """A tensor that gets a quantizer."""

    tensor: str
    edges: list[tuple[NodeProto, int]] = field(default_factory=list)
    """The nodes that read it quantized, and at which input."""
    layers: list[Layer] = field(default_factory=list)
    """Those of them that multiply it by weights."""
    follows: "Site | None" = None
    """An earlier site with the same values, whose parameters it takes to avoid rounding twice."""
    can_smooth: bool = False
    shortcut: str | None = None
    """If it only serves `relu(tensor + shortcut)`. Then nothing below `-max(shortcut)` matters."""

    @property
    def axis(self) -> int | None:
        """Of its channels, if its layers agree."""
        axes = {layer.input_axis for layer in self.layers}
        return axes.pop() if len(axes) == 1 else None


@dataclass(frozen=True)
class Placement:
    products: list[NodeProto]
    sites: dict[str, Site]
    """In the order of running."""
    types: dict[str, onnx.ValueInfoProto]


def place(graph: Graph, skipped: Sequence[str]) -> Placement:
    """`skipped` has the names and patterns of nodes, and op types, that stay float."""
    types = graph.infer_types()
    nodes = [node for node in graph.nodes if not any(_matches(node, each) for each in skipped)]
    products = _products(graph, nodes, types)

    edges = [(node, index) for node in products for index in (0, 1)]
    edges += _feature_map_edges(graph, nodes, products)
    sites: dict[str, Site] = {}
    for node, index in edges:
        if (tensor := node.input[index]) not in graph.constants:
            site = sites.setdefault(tensor, Site(tensor))
            site.edges.append((node, index))
            if index == 0 and (layer := Layer.of(graph, node)):
                site.layers.append(layer)
    order = [*(each.name for each in graph.inputs), *graph.producers]
    sites = {name: sites[name] for name in order if name in sites}

    weight_uses = Counter(node.input[1] for node in products)
    for site in sites.values():
        site.follows = _same_values(graph, sites, site.tensor)
        site.shortcut = _shortcut(graph, sites, site.tensor)
        site.can_smooth = (
            site.follows is None
            and not _is_joined_or_pooled(graph, sites, site.tensor)
            and site.axis is not None
            and len(site.layers) == len(site.edges)
            and all(weight_uses[layer.node.input[1]] == 1 for layer in site.layers)
        )
    return Placement(products, sites, types)


def check_skipped(nodes: Sequence[NodeProto], skipped: Sequence[str]) -> None:
    for each in skipped:
        if not any(_matches(node, each) for node in with_inner_nodes(nodes)):
            examples = [node_name(node) for node in nodes if node.op_type in PRODUCT_OPS][:3]
            raise QnncError(
                f"cannot skip {each!r}: no node has that name or op type; names are like {examples}"
            )


def _matches(node: NodeProto, pattern: str) -> bool:
    return pattern in (node.op_type, node_name(node)) or fnmatchcase(node_name(node), pattern)


def _products(
    graph: Graph, nodes: Sequence[NodeProto], types: dict[str, onnx.ValueInfoProto]
) -> list[NodeProto]:
    # Rotary embeddings multiply positions by frequencies, and 8 bits would scramble the angles.
    angles = graph.upstream(
        (node.input[0] for node in graph.nodes if node.op_type in ("Sin", "Cos")),
        lambda node: node.op_type in LAYOUT_OPS | {"Cast", "Concat"},
    )
    variables = graph.variables()
    candidates = [
        node
        for node in nodes
        if op_type_of(node) in PRODUCT_OPS and node.output[0] in variables - angles
    ]

    def element_type(node: NodeProto) -> int:
        known = (types[name].type.tensor_type.elem_type for name in node.input if name in types)
        return next(filter(None, known), TensorProto.FLOAT)

    if products := [node for node in candidates if element_type(node) == TensorProto.FLOAT]:
        return products
    if candidates:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(element_type(candidates[0]))
        raise UnsupportedError(
            f"only float32 layers are quantized, and {describe(candidates[0])} is {dtype}; "
            "export the model in float32"
        )
    floats = [describe(node) for node in graph.nodes if is_left_float(node)]
    raise UnsupportedError(
        "there is nothing to quantize: the model has no Conv, ConvTranspose, Gemm or MatMul"
        + (" that is not skipped" if len(nodes) < len(graph.nodes) else "")
        + (f", outside what stays float: {listed(floats)}" if floats else "")
    )


def _feature_map_edges(
    graph: Graph, nodes: Sequence[NodeProto], products: Sequence[NodeProto]
) -> list[tuple[NodeProto, int]]:
    """Between convolutions, whatever is written to memory is 8-bit: shortcuts, joins and pools."""
    maps = _feature_maps(graph)
    multiplied = {name for node in products for name in node.input[:2]}
    # Nothing after the last product is among these, nor anything before a softmax or a norm.
    leading = graph.upstream(multiplied, lambda node: node.op_type in _BETWEEN_CONVOLUTIONS)
    inner = [
        node
        for node in nodes
        if node.op_type in _BETWEEN_CONVOLUTIONS and node.output[0] in leading & maps
    ]
    stored = multiplied & maps
    for node in inner:
        operands = [name for name in node.input if name in maps]
        if node.op_type in _WINDOWS or (node.op_type in _JOINS and len(operands) > 1):
            stored.update(operands)
    return [(node, at) for node in inner for at, name in enumerate(node.input) if name in stored]


def _feature_maps(graph: Graph) -> set[str]:
    """What convolutions compute, and what simple ops make of that alone."""
    residual_stream = graph.upstream(
        (node.input[0] for node in graph.nodes if _is_norm(graph, node)),
        lambda node: node.op_type in LAYOUT_OPS | _JOINS | {"Cast"},
    )
    variables, maps = graph.variables(), set[str]()
    for node in graph.nodes:
        data = node.input if node.op_type in _JOINS | _ACTIVATIONS else node.input[:1]
        operands = variables.intersection(data)
        if op_type_of(node) in CONVOLUTION_OPS or (
            node.op_type in _BETWEEN_CONVOLUTIONS and operands and operands <= maps
        ):
            results = node.output if node.op_type == "Split" else node.output[:1]
            maps.update(set(results) - residual_stream)
    return maps


def _is_norm(graph: Graph, node: NodeProto) -> bool:
    if node.op_type != "ReduceMean":
        return node.op_type in _NORMS
    # A mean that is not subtracted is a pool.
    return any(reader.op_type == "Sub" for reader in graph.readers[node.output[0]])


def _shortcut(graph: Graph, sites: dict[str, Site], tensor: str) -> str | None:
    add = graph.only_reader(tensor)
    if add is None or add.op_type != "Add":
        return None
    activation = graph.only_reader(add.output[0])
    others = (name for name in add.input if name != tensor and name in sites)
    return next(others, None) if activation is not None and activation.op_type == "Relu" else None


def _is_joined_or_pooled(graph: Graph, sites: dict[str, Site], tensor: str) -> bool:
    """From integers. Smoothing the result would turn that op back into a float one."""
    while (node := graph.producers.get(tensor)) is not None:
        if node.op_type not in LAYOUT_OPS | {"Clip", "Relu"}:
            return node.op_type in _JOINS | _WINDOWS and sites.keys() >= set(node.input[:1])
        tensor = node.input[0]
    return False


def _same_values(graph: Graph, sites: dict[str, Site], tensor: str) -> Site | None:
    while (node := graph.producers.get(tensor)) is not None and node.op_type in _KEEP_VALUES:
        tensor = node.input[0]
        if tensor in sites and any(reader is node for reader, _ in sites[tensor].edges):
            return sites[tensor]
    return None
