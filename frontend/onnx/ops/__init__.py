"""The converters of ONNX's ops, a module for each family."""

from qnnc.frontend.onnx.node import CONSTANT_INPUTS, CONVERTERS
from qnnc.frontend.onnx.ops import (
    block_quantized,
    channels_last,
    constants,
    einsum,
    elementwise,
    fourier,
    functions,
    indexing,
    normalization,
    optimizer_fusions,
    pooling,
    products,
    qlinear,
    quantization,
    random,
    reductions,
    resize,
    sampling,
    scattering,
    selection,
    shapes,
    trigonometry,
)

__all__ = ["CONSTANT_INPUTS", "CONVERTERS", "FAMILIES"]

FAMILIES = {
    "Quantization": quantization,
    "Products": products,
    "Einstein sums": einsum,
    "QOperator form": qlinear,
    "Packed weights": block_quantized,
    "Fused transformer layers": optimizer_fusions,
    "Channels last": channels_last,
    "Pools": pooling,
    "Arithmetic, logic and casts": elementwise,
    "Functions": functions,
    "Trigonometry": trigonometry,
    "Fourier transforms": fourier,
    "Random numbers": random,
    "Reductions": reductions,
    "Normalization": normalization,
    "Shapes": shapes,
    "Indexing": indexing,
    "Selection": selection,
    "Scattering": scattering,
    "Resizing": resize,
    "Sampling": sampling,
    "Constants": constants,
}
"""Importing each module registers its converters."""
