"""ONNX to the `nn` and `qnn` dialects."""

from qnnc.frontend.onnx.model import import_model

__all__ = ["import_model"]
