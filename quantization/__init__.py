"""From a float ONNX model to a quantized one, and where the two differ.

Models run through a compile function that the caller supplies, because the compiler lies above.
"""
