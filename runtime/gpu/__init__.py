"""Models on GPUs: the plan, the devices that replay it, and the PTX interpreter."""

from qnnc.runtime.gpu.devices import target_rows

__all__ = ["target_rows"]
