"""The steps from a float model to a QDQ one."""

from collections.abc import Sequence
from hashlib import sha256
from itertools import chain
from logging import getLogger

import numpy as np
import onnx

from qnnc.errors import InputError, ModelError
from qnnc.frontend.onnx.graph_queries import describe
from qnnc.frontend.onnx.input_shapes import Shapes
from qnnc.quantization.graph import Compiler, Graph
from qnnc.quantization.insertion import Inserter, Quantizer
from qnnc.quantization.options import Options
from qnnc.quantization.parameters import Grid
from qnnc.quantization.placement import Placement, Site, check_skipped, place
from qnnc.quantization.preparation import prepare
from qnnc.quantization.progress import progress
from qnnc.quantization.ranges import choose_range
from qnnc.quantization.samples import Data, Samples
from qnnc.quantization.smoothing import importance, smoothing_factors
from qnnc.quantization.statistics import Statistics, TensorStatistics
from qnnc.quantization.subgraphs import is_left_float, listed
from qnnc.runtime.model import Model


class Job:
    """One model on its way. `quantize` edits the graph, so it is the last call."""

    def __init__(
        self,
        model: onnx.ModelProto,
        compile: Compiler,
        options: Options,
        shapes: Shapes,
        outputs: Sequence[str] | None,
    ) -> None:
        self._compile, self._options = compile, options
        self._graph = prepare(model, compile, shapes, outputs)
        check_skipped(model.graph.node, options.skip)
        self._placement = place(self._graph, options.skip)
        _require_finite_weights(self._graph, self._placement)
        self._fingerprint = _fingerprint(self._graph, self._placement)

    def calibrate(self, data: Data) -> Statistics:
        """One pass over the data, through the compiled float model."""
        samples = Samples(data, self._graph.declared_inputs, with_labels=False)
        stream = iter(samples)
        first = next(stream)  # bad data should not have to wait for the compiler
        sites = self._placement.sites
        model: Model | None = None
        tensors: dict[str, TensorStatistics] = {}
        count = 0
        with progress(chain([first], stream), "calibrating", "sample", samples.total) as bar:
            for sample in bar:
                model = model or self._compile(self._graph.to_model(list(sites)))
                for (name, site), values in zip(
                    sites.items(), model.run(sample.inputs), strict=True
                ):
                    if not np.isfinite(values).all():
                        raise InputError(
                            f"{sample.origin}: the float model computes NaN or infinity in {name!r}"
                        )
                    if name not in tensors:
                        channels = 1 if site.axis is None else values.shape[site.axis]
                        tensors[name] = TensorStatistics(channels)
                    if values.size:
                        tensors[name].add(values, site.axis)
                count += 1
        return Statistics(tensors, count, self._fingerprint)

    def quantize(self, statistics: Statistics | None) -> onnx.ModelProto:
        """Without statistics, every activation gets the global scale."""
        if statistics is not None:
            statistics.require(self._fingerprint)
        inserter = Inserter(self._graph, self._placement, self._options)
        chosen: dict[str, Quantizer] = {}
        with progress(self._placement.sites.values(), "choosing ranges", "tensor") as sites:
            for site in sites:
                chosen[site.tensor] = self._choose(site, statistics, chosen)
                inserter.add_quantizer(site, chosen[site.tensor])
        with progress(self._placement.products, "rounding weights", "layer") as products:
            for node in products:
                inserter.round_constants(node)
        inserter.finish()
        if floats := [describe(node) for node in self._graph.nodes if is_left_float(node)]:
            getLogger("qnnc").warning(
                "recurrent layers, branches and loops stay float: %s", listed(floats)
            )
        return self._graph.to_model()

    def _choose(
        self, site: Site, statistics: Statistics | None, chosen: dict[str, Quantizer]
    ) -> Quantizer:
        options, grid = self._options, Grid.for_activations(self._options)
        if statistics is None or not (seen := statistics.tensors[site.tensor]).count:
            return Quantizer(grid.fit(-options.global_scale, options.global_scale))
        means = seen.mean if options.bias_correction and site.axis is not None else None
        if site.follows is not None:
            return Quantizer(chosen[site.follows.tensor].parameters, None, means)
        factors = weights = None
        if options.smoothing and site.can_smooth:
            factors = smoothing_factors(site.layers, seen, options)
        if factors is not None and options.method == "mse":
            weights = importance(site.layers, factors)
        values = seen.distribution(factors, weights)
        if site.shortcut is not None:
            other = statistics.tensors[site.shortcut].distribution()
            values = values.at_least(-choose_range(other, options)[1])
        return Quantizer(grid.fit(*choose_range(values, options)), factors, means)


def _require_finite_weights(graph: Graph, placement: Placement) -> None:
    for node in placement.products:
        # A Gemm may add a mask, which is no vector and stays float.
        for index, name in enumerate(node.input):
            values = graph.constants.get(name)
            is_rounded = values is not None and (index < 2 or values.size in (1, *values.shape))
            if is_rounded and not np.isfinite(graph.constants[name]).all():
                raise ModelError(f"{describe(node)}: its constant {name!r} holds NaN or infinity")


def _fingerprint(graph: Graph, placement: Placement) -> str:
    digest = sha256(repr([(name, site.axis) for name, site in placement.sites.items()]).encode())
    for node in graph.nodes:
        digest.update(node.SerializeToString(deterministic=True))
    for values in graph.constants.values():
        digest.update(values.tobytes())
    return digest.hexdigest()
