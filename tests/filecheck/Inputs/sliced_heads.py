"""Writes a QDQ model that multiplies each of 12 attention heads on its own."""

import sys

import onnx.parser

HEADS = range(12)
BRANCH = """
    index{0} = Constant <value = int64 {{{0}}}> ()
    x{0} = Gather(real_a, index{0})
    w{0} = Gather(real_b, index{0})
    product{0} = MatMul(x{0}, w{0})
    stored{0} = QuantizeLinear(product{0}, t, z)
    y{0} = Unsqueeze(stored{0}, first)
"""
MODEL = f"""
<ir_version: 10, opset_import: ["" : 21]>
heads (uint8[12, 3, 5] a, uint8[12, 5, 4] b) => (uint8[12, 3, 4] y)
<float s = {{0.02}}, float t = {{0.1}}, uint8 z = {{120}}, int64[1] first = {{0}}>
{{
    real_a = DequantizeLinear(a, s, z)
    real_b = DequantizeLinear(b, s, z)
    {"".join(map(BRANCH.format, HEADS))}
    y = Concat <axis = 0> ({", ".join(f"y{head}" for head in HEADS)})
}}
"""

onnx.save(onnx.parser.parse_model(MODEL), sys.argv[1])
