"""Stands in for the `onnxruntime` module. See docs/onnx-runtime.md."""

import logging

from qnnc.errors import QnncError
from qnnc.ort import capi
from qnnc.ort.allocators import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtMemoryInfo,
    OrtMemType,
    create_and_register_allocator,
    create_and_register_allocator_v2,
)
from qnnc.ort.binding import IOBinding, OrtValue
from qnnc.ort.descriptions import ModelMetadata, NodeArg
from qnnc.ort.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_global_thread_pool_sizes,
)
from qnnc.ort.providers import get_all_providers, get_available_providers, get_device
from qnnc.ort.session import InferenceSession

__version__ = "1.32.0"
"""The release of ONNX Runtime whose interface this follows, since programs compare it."""

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]

_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"qnnc, standing in for ONNX Runtime {__version__}"


def set_default_logger_severity(severity: int) -> None:
    """Sets the level of the `qnnc` logger: from 0 for everything to 4 for fatal errors only."""
    if severity not in range(len(_LEVELS)):
        raise QnncError(f"a severity is from 0 to {len(_LEVELS) - 1}, not {severity!r}")
    logging.getLogger("qnnc").setLevel(_LEVELS[severity])


def set_default_logger_verbosity(verbosity: int) -> None:
    """Does nothing: qnnc has no verbose messages."""


def set_seed(seed: int) -> None:
    """Does nothing: a random op's numbers follow from the model alone."""


def disable_telemetry_events() -> None:
    """Does nothing: qnnc has no telemetry."""


def enable_telemetry_events() -> None:
    """Does nothing: qnnc has no telemetry."""


def preload_dlls(*arguments: object, **options: object) -> None:
    """Does nothing: no provider needs CUDA's libraries."""
