"""The table of converters, filled."""

from qnnc.frontend.onnx import (
    constants,
    elementwise,
    functions,
    indexing,
    normalization,
    pooling,
    products,
    qlinear,
    quantization,
    reductions,
    shapes,
)
from qnnc.frontend.onnx.node import CONSTANT_INPUTS, CONVERTERS

__all__ = ["CONSTANT_INPUTS", "CONVERTERS", "FAMILIES"]

FAMILIES = {
    "Quantization": quantization,
    "Products": products,
    "QOperator form": qlinear,
    "Pools": pooling,
    "Arithmetic, logic and casts": elementwise,
    "Functions": functions,
    "Reductions": reductions,
    "Normalization": normalization,
    "Shapes": shapes,
    "Indexing": indexing,
    "Constants": constants,
}
"""Importing each module registers its converters."""
