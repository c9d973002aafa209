"""A model's opset, and bringing an old one up to date with ONNX's own converter."""

import re
from collections.abc import Sequence

import onnx
from onnx import checker, helper, shape_inference, version_converter

from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.onnx.graph_queries import (
    DEFAULT_DOMAINS,
    describe,
    needed_nodes,
    with_inner_nodes,
)
from qnnc.frontend.onnx.node import subgraphs

OLDEST_OPSET = 10
"""That the converters of ops read."""
_FAILURES = (
    *(RuntimeError, ValueError, IndexError, checker.ValidationError),
    *(version_converter.ConvertError, shape_inference.InferenceError),
)
_FAILED_ASSERTION = re.compile(r".*Assertion `.*` failed: ")


def opset_of(model: onnx.ModelProto) -> int:
    versions = [each.version for each in model.opset_import if each.domain in DEFAULT_DOMAINS]
    return max(versions, default=onnx.defs.onnx_opset_version())


def converted(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    """The model, which has no functions of its own, at a later opset."""
    try:
        return version_converter.convert_version(model, opset)
    except _FAILURES as error:
        reason = _FAILED_ASSERTION.sub("", str(error)).strip().partition("\n")[0].rstrip(".")
        raise UnsupportedError(
            f"onnx.version_converter cannot convert the model from opset {opset_of(model)} "
            f"to {opset}: {reason}; export it at a later opset"
        ) from None


def with_readable_opset(model: onnx.ModelProto, outputs: Sequence[str]) -> onnx.ModelProto:
    """The model itself, unless `outputs` need an op that changed before `OLDEST_OPSET`.

    Then only what they need is converted, so that a cut leaves behind what cannot be.
    """
    if (opset := opset_of(model)) >= OLDEST_OPSET:
        return model
    nodes = needed_nodes(model.graph, outputs)
    changed = [node for node in with_inner_nodes(nodes) if _has_changed(node, opset)]
    if all(node.op_type == "Scan" and opset == 8 for node in changed):
        return model
    for node in changed:
        _check(node, opset)
    source = model.graph
    declared = {each.name: each for each in source.output}
    results = [declared.get(name, helper.make_empty_tensor_value_info(name)) for name in outputs]
    graph = helper.make_graph(nodes, source.name, source.input, results, source.initializer)
    # Before this version of the format, every initializer had to be an input too.
    version = max(model.ir_version, onnx.IR_VERSION_2019_1_22)
    part = helper.make_model(graph, opset_imports=model.opset_import, ir_version=version)
    return converted(part, OLDEST_OPSET)


def _has_changed(node: onnx.NodeProto, opset: int) -> bool:
    if node.domain not in DEFAULT_DOMAINS or not onnx.defs.has(node.op_type):
        return False
    if not onnx.defs.has(node.op_type, OLDEST_OPSET):
        return True
    return onnx.defs.get_schema(node.op_type, OLDEST_OPSET).since_version > opset


def _check(node: onnx.NodeProto, opset: int) -> None:
    """The converter trusts a node to follow its definition, and does not name one that fails."""
    if opset < 1 or not onnx.defs.has(node.op_type, opset):
        raise UnsupportedError(f"{describe(node)}: the model uses opset {opset}, which lacks it")
    if node.op_type == "Scan":  # it would drop the batch from the model's inputs and outputs
        raise UnsupportedError(
            f"{describe(node)}: Scan before opset 9 is not supported beside other ops that have "
            "changed since; export the model at a later opset"
        )
    if subgraphs(node):  # the checker would miss the tensors around them
        return
    context = checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    context.opset_imports = dict.fromkeys(DEFAULT_DOMAINS, opset)
    try:
        checker.check_node(node, context)
    except _FAILURES as error:
        reason = str(error).partition("\n")[0]
        raise ModelError(f"{describe(node)} is not valid at opset {opset}: {reason}") from None
