"""Writes a GRU of 5 units, on any number of steps of 2 x 6 features."""

import sys

import onnx.parser

MODEL = """
<ir_version: 10, opset_import: ["" : 21]>
gru (float[steps, 2, 6] x, float[1, 15, 6] w, float[1, 15, 5] r) => (float[steps, 1, 2, 5] y)
{
    y = GRU <hidden_size = 5, linear_before_reset = 1> (x, w, r)
}
"""

onnx.save(onnx.parser.parse_model(MODEL), sys.argv[1])
