"""The table of converters, filled."""

from qnnc.frontend.onnx import (
    constants,
    einsum,
    elementwise,
    functions,
    fused,
    indexing,
    normalization,
    packed,
    pooling,
    products,
    qlinear,
    quantization,
    reductions,
    resize,
    scattering,
    selection,
    shapes,
)
from qnnc.frontend.onnx.node import CONSTANT_INPUTS, CONVERTERS

__all__ = ["CONSTANT_INPUTS", "CONVERTERS", "FAMILIES"]

FAMILIES = {
    "Quantization": quantization,
    "Products": products,
    "Einstein sums": einsum,
    "QOperator form": qlinear,
    "Packed weights": packed,
    "Fused transformer layers": fused,
    "Pools": pooling,
    "Arithmetic, logic and casts": elementwise,
    "Functions": functions,
    "Reductions": reductions,
    "Normalization": normalization,
    "Shapes": shapes,
    "Indexing": indexing,
    "Selection": selection,
    "Scattering": scattering,
    "Resizing": resize,
    "Constants": constants,
}
"""Importing each module registers its converters."""
