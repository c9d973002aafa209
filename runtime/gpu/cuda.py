"""A CUDA device, through whichever library is installed."""

from collections.abc import Callable, Sequence
from importlib import import_module

from qnnc.artifact.gpu_plan import Launch, Plan
from qnnc.errors import TargetError
from qnnc.runtime.gpu.cuda_driver import Driver, KernelCall
from qnnc.runtime.gpu.device import Buffer, Bytes, Device
from qnnc.runtime.gpu.with_bindings import Bindings
from qnnc.runtime.gpu.with_pycuda import PyCuda

_LIBRARIES: dict[str, Callable[..., Driver]] = {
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


def _first_driver() -> Driver:
    for name, kind in _LIBRARIES.items():
        try:
            library = import_module(name)
        except ModuleNotFoundError:
            continue
        except ImportError as error:  # pycuda is linked against the driver's library
            raise TargetError(f"there is no CUDA driver ({error})") from None
        return kind(library)
    raise TargetError('neither pycuda nor cuda-bindings is installed; pip install "qnnc[cuda]"')


class CudaDevice(Device):
    def __init__(self, plan: Plan, driver: Driver) -> None:
        super().__init__(plan)
        self._driver = driver
        with driver.current():
            driver.load(plan.code)

    def allocate(self, size: int) -> Buffer:
        with self._driver.current():
            return self._driver.allocate(size)

    def upload(self, buffer: Buffer, contents: Bytes) -> None:
        # The driver has staged pageable memory by the time that it returns.
        with self._driver.current():
            self._driver.upload(buffer.address, contents)

    def download(self, buffer: Buffer, contents: Bytes, offset: int = 0) -> None:
        with self._driver.current():
            self._driver.download(buffer.address + offset, contents)

    def copy_from(self, buffer: Buffer, pointer: int, size: int) -> None:
        with self._driver.current():
            self._driver.await_all_streams()  # not every library says which one wrote its array
            self._driver.copy(buffer.address, pointer, size)

    def record(self, launches: Sequence[Launch], buffers: Sequence[Buffer]) -> Callable[[], None]:
        calls = [
            KernelCall(
                kernel, blocks, self.threads, [buffers[n].address + at for n, at, _ in views]
            )
            for kernel, blocks, views in launches
        ]
        with self._driver.current():
            launch = self._driver.record(calls)

        def replay() -> None:
            with self._driver.current():
                launch()

        return replay
