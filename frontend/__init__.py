"""The ways in: ONNX, IR text and the Python builder."""
