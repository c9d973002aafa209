"""CUDA's driver, through whichever library is installed.

Both work in the device's primary context, where PyTorch and CuPy keep their arrays too.
"""

from importlib import import_module

from qnnc.errors import TargetError
from qnnc.runtime.gpu.driver import Driver
from qnnc.runtime.gpu.with_bindings import Bindings
from qnnc.runtime.gpu.with_pycuda import PyCuda

_LIBRARIES: dict[str, type[Bindings | PyCuda]] = {
    "cuda.bindings.driver": Bindings,
    "pycuda.driver": PyCuda,
}


def open_driver(target: str) -> Driver:
    """For the first visible GPU, which must run PTX for a target such as `cuda-sm80`."""
    driver, needed = _first_driver(), divmod(int(target.removeprefix("cuda-sm")), 10)
    if (found := driver.compute_capability) < needed:
        raise TargetError(
            "it needs compute capability {}.{}, and the GPU has {}.{}".format(*needed, *found)
        )
    return driver


def _first_driver() -> Bindings | PyCuda:
    for name, kind in _LIBRARIES.items():
        try:
            library = import_module(name)
        except ModuleNotFoundError:
            continue
        except ImportError as error:  # pycuda is linked against the driver's library
            raise TargetError(f"there is no CUDA driver ({error})") from None
        return kind(library)
    raise TargetError('neither pycuda nor cuda-bindings is installed; pip install "qnnc[cuda]"')
