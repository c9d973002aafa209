"""Of ONNX Runtime's tools for transformers, the one that inference needs."""
