"""`qnnc.quantize`, `qnnc.calibrate` and `qnnc.compare`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import onnx

from qnnc.artifact.sizes import SizeNeeded
from qnnc.artifact.threads import thread_count
from qnnc.compiler import compile
from qnnc.driver.sources import read_model
from qnnc.errors import InputError, ModelError, QnncError
from qnnc.frontend.onnx import import_model
from qnnc.frontend.onnx.input_shapes import Shapes
from qnnc.frontend.tflite.graph import TfliteModel
from qnnc.quantization import comparison
from qnnc.quantization.options import Options
from qnnc.quantization.quantizer import Job
from qnnc.quantization.samples import Data
from qnnc.quantization.statistics import Statistics
from qnnc.runtime.files import StrPath


def quantize(
    model: StrPath | onnx.ModelProto,
    data: Data | Statistics | None = None,
    *,
    method: str = Options.method,
    percentile: float = Options.percentile,
    global_scale: float = Options.global_scale,
    activation_type: str = Options.activation_type,
    weight_type: str = Options.weight_type,
    symmetric_activations: bool = Options.symmetric_activations,
    symmetric_weights: bool = Options.symmetric_weights,
    per_channel: bool = Options.per_channel,
    power_of_two: bool = Options.power_of_two,
    smoothing: bool = Options.smoothing,
    bias_correction: bool = Options.bias_correction,
    skip: Sequence[str] = (),
    shapes: Shapes | None = None,
    outputs: Sequence[str] | None = None,
    threads: int | None = None,
) -> onnx.ModelProto:
    """The QDQ form of a float ONNX model, which is left as it is.

    Args:
        data: an `.npz` stacked on axis 0, a folder of `.npz` or `.npy` files, an iterable of input
            dicts, which is read once, or what `calibrate` returned.
        method: `mse`, `minmax`, `percentile` or `kl`; or `global`, which takes no data.
        global_scale: for `global`, the largest magnitude of every activation.
        smoothing: move outliers from activations into weights, where that lowers the error.
        bias_correction: cancel the mean error that rounding the weights causes.
        skip: the nodes that stay float, by name, by a pattern such as `/head/*`, or by op type.
        shapes: fixes symbolic sizes, in the result too.
        outputs: cuts the graph at the named tensors.
    """
    options = Options(
        method=method,
        percentile=percentile,
        global_scale=global_scale,
        activation_type=activation_type,
        weight_type=weight_type,
        symmetric_activations=symmetric_activations,
        symmetric_weights=symmetric_weights,
        per_channel=per_channel,
        power_of_two=power_of_two,
        smoothing=smoothing,
        bias_correction=bias_correction,
        skip=skip,
    )
    job = _job(model, options, shapes, outputs, threads)
    if method == "global":
        return job.quantize(None)
    if data is None:
        raise InputError(f"the {method} method needs calibration data; only global needs none")
    return job.quantize(data if isinstance(data, Statistics) else job.calibrate(data))


def calibrate(
    model: StrPath | onnx.ModelProto,
    data: Data,
    *,
    skip: Sequence[str] = (),
    shapes: Shapes | None = None,
    outputs: Sequence[str] | None = None,
    threads: int | None = None,
) -> Statistics:
    """Statistics for `quantize`, good for any method. Those of separate shards `merge`."""
    return _job(model, Options(skip=skip), shapes, outputs, threads).calibrate(data)


def compare(
    quantized: StrPath | onnx.ModelProto,
    original: StrPath | onnx.ModelProto,
    data: Data,
    *,
    shapes: Shapes | None = None,
    outputs: Sequence[str] | None = None,
    threads: int | None = None,
) -> comparison.Comparison:
    """The error that each layer adds against the float original, and that of the outputs.

    `data` is as for `quantize`. If it has `labels`, both models' top-1 accuracy is measured too.
    """
    compiler = partial(compile, threads=thread_count(threads))
    outputs = [outputs] if isinstance(outputs, str) else outputs
    models = _read_onnx(quantized), _read_onnx(original)
    with _blaming(models, shapes, outputs):
        return comparison.compare(*models, data, compiler, shapes or {}, outputs)


def _read_onnx(model: StrPath | onnx.ModelProto) -> onnx.ModelProto:
    source = read_model(model) if isinstance(model, str | os.PathLike) else model
    if isinstance(source, onnx.ModelProto):
        return source
    if isinstance(source, TfliteModel):
        raise ModelError(f"this takes an ONNX model, and {model} is a TFLite model")
    given = f"the IR in {model}" if isinstance(source, str) else type(model).__name__
    raise ModelError(f"this takes an ONNX model, as a path or an onnx.ModelProto, not {given}")


def _job(
    model: StrPath | onnx.ModelProto,
    options: Options,
    shapes: Shapes | None,
    outputs: Sequence[str] | None,
    threads: int | None,
) -> Job:
    compiler = partial(compile, threads=thread_count(threads))
    outputs = [outputs] if isinstance(outputs, str) else outputs
    source = _read_onnx(model)
    with _blaming([source], shapes, outputs):
        return Job(source, compiler, options, shapes or {}, outputs)


@contextmanager
def _blaming(
    models: Sequence[onnx.ModelProto], shapes: Shapes | None, outputs: Sequence[str] | None
) -> Iterator[None]:
    """A graph is edited before it is compiled. If that trips, the importer says what is wrong."""
    try:
        yield
    except QnncError:
        raise
    except Exception:
        for model in models:
            with suppress(SizeNeeded):
                import_model(model, shapes, outputs)
        raise
