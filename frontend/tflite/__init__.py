"""TFLite models, as TensorFlow Lite Micro computes them, or else LiteRT's reference kernels."""
