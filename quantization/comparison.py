"""Measuring where a quantized model loses accuracy against its float original."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from math import inf, log10, sqrt

import numpy as np
import onnx

from qnnc.dialects.tensors import Array
from qnnc.errors import InputError, ModelError
from qnnc.frontend.onnx.graph_queries import describe
from qnnc.frontend.onnx.importer import input_dtype
from qnnc.frontend.onnx.input_shapes import Shapes
from qnnc.frontend.onnx.opsets import opset_of
from qnnc.quantization.graph import Compiler, Graph, with_opset
from qnnc.quantization.layers import is_quantized_op
from qnnc.quantization.preparation import fix_shapes
from qnnc.quantization.probing import Probes, QuantizerProbe
from qnnc.quantization.progress import progress
from qnnc.quantization.samples import Data, Sample, Samples
from qnnc.quantization.statistics import TensorStatistics
from qnnc.quantization.subgraphs import is_left_float

_MASKED = 1e30


@dataclass
class Error:
    """Sums of squares, over all the samples."""

    signal: float = 0
    noise: float = 0

    def add(self, expected: Array, actual: Array) -> None:
        if expected.shape != actual.shape:  # the two models selected different rows
            return
        expected, actual = (each.astype(np.float64).ravel() for each in (expected, actual))
        if not (is_scored := abs(expected) < _MASKED).all():
            expected, actual = expected[is_scored], actual[is_scored]
        actual -= expected
        self.signal += float(expected @ expected)
        self.noise += float(actual @ actual) if np.isfinite(actual).all() else inf

    @property
    def relative(self) -> float:
        """The relative L2 error."""
        return sqrt(self.noise / self.signal) if self.signal else inf if self.noise else 0.0

    @property
    def snr(self) -> float:
        """The signal-to-noise ratio in decibels."""
        return -20 * log10(self.relative) if self.relative else inf


@dataclass
class QuantizerInput:
    """What a quantizer is given by the float model."""

    tensor: str
    limits: tuple[float, float] | None
    values: TensorStatistics = field(default_factory=lambda: TensorStatistics(1))
    clipped_count: int = 0

    @property
    def clipped(self) -> float:
        return self.clipped_count / max(self.values.count, 1)


@dataclass
class LayerError:
    name: str
    op_type: str
    inputs: list[QuantizerInput]
    added: Error = field(default_factory=Error)
    """When it alone is quantized."""
    accumulated: Error = field(default_factory=Error)
    """At its output, in the whole quantized model."""

    @property
    def clipped(self) -> float:
        """The share of values beyond a quantizer's range, at its worst input."""
        return max((each.clipped for each in self.inputs), default=0.0)


@dataclass
class Comparison:
    layers: list[LayerError]
    """In the order of running."""
    outputs: dict[str, Error]
    samples: int = 0
    labelled: int = 0
    float_correct: int = 0
    quantized_correct: int = 0
    left_float: list[str] = field(default_factory=list)
    """The recurrent layers, branches and loops in which nothing is quantized."""

    @property
    def ranked(self) -> list[LayerError]:
        """The layer that adds the most error comes first."""
        return sorted(self.layers, key=lambda layer: layer.added.snr)

    @property
    def accuracies(self) -> tuple[float, float] | None:
        """Top-1 of the float and of the quantized model, if the data has labels."""
        if not self.labelled:
            return None
        return self.float_correct / self.labelled, self.quantized_correct / self.labelled


def compare(
    quantized: onnx.ModelProto,
    original: onnx.ModelProto,
    data: Data,
    compile: Compiler,
    shapes: Shapes,
    outputs: Sequence[str] | None,
) -> Comparison:
    opset = max(opset_of(quantized), opset_of(original))
    ours, theirs = (Graph(with_opset(model, opset), outputs) for model in (quantized, original))
    _require_a_pair(ours, theirs)
    for graph in (ours, theirs):
        fix_shapes(graph, shapes)
    samples = Samples(data, theirs.declared_inputs)
    stream = iter(samples)
    first = next(stream)

    # Watching a tensor can keep ops from fusing, so the outputs come from the model as it is.
    whole = compile(ours.to_model())
    probes = Probes(ours, theirs, compile)
    model, names = probes.to_model()
    probed = compile(model)
    del model

    inputs = {id(each): QuantizerInput(each.tensor, _widest(each)) for each in probes.quantizers}
    layers = [
        LayerError(each.name, each.op_type, [inputs[id(probe)] for probe in each.quantizers])
        for each in probes.layers
    ]
    result = Comparison(layers, {name: Error() for name in ours.output_names})
    result.left_float += (
        describe(node) for node in ours.nodes if is_left_float(node) and not is_quantized_op(node)
    )
    by_name = set(ours.output_names) == set(theirs.output_names)
    originals = [probes.in_float(name) for name in (ours if by_name else theirs).output_names]
    with progress(chain([first], stream), "comparing", "sample", samples.total) as bar:
        for sample in bar:
            values = dict(zip(names, probed.run(sample.inputs), strict=True))
            _score(result, sample, [values[name] for name in originals], whole.run(sample.inputs))
            for probe, layer in zip(probes.layers, layers, strict=True):
                layer.added.add(values[probe.expected], values[probe.alone])
                layer.accumulated.add(values[probe.expected], values[probe.accumulated])
            for quantizer in probes.quantizers:
                _watch(inputs[id(quantizer)], quantizer, values)
    return result


def _require_a_pair(quantized: Graph, floats: Graph) -> None:
    if not any(map(is_quantized_op, quantized.nodes)):
        is_swapped = any(map(is_quantized_op, floats.nodes))
        hint = "; the two models seem to be swapped" if is_swapped else ""
        raise ModelError(f"the model to verify is not quantized{hint}")
    if any(map(is_quantized_op, floats.nodes)):
        raise ModelError("the model to compare against is quantized; give the float original")
    ours, theirs = (
        sorted(f"{each.name!r} ({input_dtype(each)})" for each in graph.inputs)
        for graph in (quantized, floats)
    )
    if ours != theirs:
        raise ModelError(
            f"the quantized model takes {', '.join(ours)}, but the float one {', '.join(theirs)}"
        )
    if len(quantized.outputs) != len(floats.outputs):
        raise ModelError(
            f"the quantized model returns {quantized.output_names}, "
            f"but the float one {floats.output_names}"
        )


def _widest(probe: QuantizerProbe) -> tuple[float, float] | None:
    return probe.limits and (float(probe.limits[0].min()), float(probe.limits[1].max()))


def _watch(input: QuantizerInput, probe: QuantizerProbe, outputs: Mapping[str, Array]) -> None:
    values = outputs[probe.values]
    if probe.limits is not None:
        inner = len(values.shape[probe.axis :][1:]) if probe.limits[0].size > 1 else 0
        low, high, step = (each.reshape(-1, *[1] * inner) for each in probe.limits)
        is_clipped = (values < low - step / 2) | (values > high + step / 2)
        input.clipped_count += int(np.count_nonzero(is_clipped))
    if (finite := values[np.isfinite(values)]).size:
        input.values.add(finite)


def _score(
    result: Comparison, sample: Sample, expected: Sequence[Array], actual: Sequence[Array]
) -> None:
    result.samples += 1
    for (name, error), theirs, ours in zip(result.outputs.items(), expected, actual, strict=True):
        if theirs.ndim != ours.ndim or (theirs.ndim > 1 and theirs.shape[-1] != ours.shape[-1]):
            raise ModelError(f"output {name!r} has shape {ours.shape}, but in float {theirs.shape}")
        error.add(theirs, ours)
    if sample.labels is not None:
        result.labelled += sample.labels.size
        result.float_correct += _count_correct(expected[0], sample)
        result.quantized_correct += _count_correct(actual[0], sample)


def _count_correct(scores: Array, sample: Sample) -> int:
    """Classes lie along the last axis, or as in segmentation along axis 1."""
    labels = sample.labels
    assert labels is not None
    if labels.dtype.kind not in "iu":
        raise InputError(f"{sample.origin}: labels must be class numbers, not {labels.dtype}")
    if scores.dtype.kind in "iu" and scores.size == labels.size:
        return int((scores.ravel() == labels).sum())
    for axis in (-1, 1)[: scores.ndim]:
        if scores.size == labels.size * scores.shape[axis] and scores.shape[axis] > 1:
            return int((scores.argmax(axis).ravel() == labels).sum())
    raise InputError(
        f"{sample.origin}: {labels.size} label(s) do not suit scores of shape {scores.shape}"
    )
