"""The engines that the benchmark compares, each opened as a function from inputs to an output."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime

import qnnc

Feed = dict[str, np.ndarray]
Runner = Callable[[Feed], np.ndarray]


def open_qnnc(path: Path, threads: int, feed: Feed) -> Runner:
    model = qnnc.compile(path, threads=threads, shapes={name: feed[name].shape for name in feed})
    return lambda feed: model.run(feed)[0]


def _open_session(path: Path, threads: int, options: onnxruntime.SessionOptions) -> Runner:
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda feed: np.asarray(session.run(None, feed)[0])


def open_onnx_runtime(path: Path, threads: int, feed: Feed) -> Runner:
    return _open_session(path, threads, onnxruntime.SessionOptions())


def open_exact_onnx_runtime(path: Path, threads: int, feed: Feed) -> Runner:
    """The mode that avoids the saturating instruction."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    return _open_session(path, threads, options)


def reference_output(path: Path, feed: Feed) -> np.ndarray:
    return qnnc.compile(path, "reference").run(feed)[0]


def open_openvino(path: Path, threads: int, feed: Feed) -> Runner:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda feed: request.infer(feed)[0]


EXACT = "ONNX Runtime, exact"
ENGINES: dict[str, Callable[[Path, int, Feed], Runner]] = {
    "qnnc": open_qnnc,
    EXACT: open_exact_onnx_runtime,
    "ONNX Runtime": open_onnx_runtime,
}
if find_spec("openvino"):
    ENGINES["OpenVINO"] = open_openvino
