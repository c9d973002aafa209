"""The other name of ONNX Runtime's extension module."""

from qnnc.ort.capi.onnxruntime_pybind11_state import *  # noqa: F403
