"""A PTX interpreter, to check CUDA code where there is no GPU.

Its semantics are those of NVIDIA's manual, https://docs.nvidia.com/cuda/parallel-thread-execution/,
and it shares nothing with the code generator. Each register is a NumPy array with an element for
each thread.
"""

from qnnc.runtime.emulation.ptx.interpreter import Interpreter
from qnnc.runtime.emulation.ptx.syntax import PtxError

__all__ = ["Interpreter", "PtxError"]
