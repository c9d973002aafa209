"""An install may leave the compiler out. This imports only `errors`, so any layer may import it."""

from collections.abc import Iterator
from contextlib import contextmanager

from qnnc.errors import QnncError

_COMPILER_PACKAGES = ("llvmlite", "onnx", "tqdm", "xdsl")


@contextmanager
def needing_compiler(purpose: str) -> Iterator[None]:
    """For a block that imports it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (package := (error.name or "").partition(".")[0]) not in _COMPILER_PACKAGES:
            raise
        raise QnncError(
            f"{purpose} needs {package}, which is not installed. With NumPy alone, qnnc.load takes "
            "a library such as net.so; for all else, install qnnc with its dependencies"
        ) from None
