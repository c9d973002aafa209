"""The converters of TFLite's ops, a module for each family."""

from qnnc.frontend.tflite.node import CONVERTERS
from qnnc.frontend.tflite.ops import (
    arithmetic,
    control_flow,
    conversions,
    detection,
    fourier,
    functions,
    indexing,
    normalization,
    products,
    recurrent,
    reductions,
    resize,
    shapes,
)

__all__ = [
    "CONVERTERS",
    "arithmetic",
    "control_flow",
    "conversions",
    "detection",
    "fourier",
    "functions",
    "indexing",
    "normalization",
    "products",
    "recurrent",
    "reductions",
    "resize",
    "shapes",
]
