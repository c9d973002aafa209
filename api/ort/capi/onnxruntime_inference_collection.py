"""What ONNX Runtime defines in Python."""

from qnnc.ort.binding import IOBinding, OrtValue
from qnnc.ort.session import InferenceSession
