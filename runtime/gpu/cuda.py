"""A CUDA device, through whichever library is installed."""

from collections.abc import Callable, Sequence
from importlib import import_module

from qnnc.artifact.gpu_plan import Launch, Plan
from qnnc.errors import TargetError
from qnnc.runtime.gpu.cuda_drivers import Bindings, Driver, PyCuda
from qnnc.runtime.gpu.device import Buffer, Bytes, Device

_LIBRARIES: dict[str, Callable[..., Driver]] = {
    "pycuda.driver": PyCuda,
    "cuda.bindings.driver": Bindings,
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
            self._driver.upload(int(buffer), contents)

    def download(self, buffer: Buffer, contents: Bytes, offset: int = 0) -> None:
        with self._driver.current():
            self._driver.download(int(buffer) + offset, contents)

    def copy_from(self, buffer: Buffer, pointer: int, size: int) -> None:
        with self._driver.current():
            self._driver.await_all_streams()  # not every library says which one wrote its array
            self._driver.copy(int(buffer), pointer, size)

    def record(self, launches: Sequence[Launch], buffers: Sequence[Buffer]) -> Callable[[], None]:
        driver = self._driver
        with driver.current():
            starts = [
                driver.prepare(
                    kernel, blocks, self.threads, [int(buffers[at]) + by for at, by, _ in views]
                )
                for kernel, blocks, views in launches
            ]

        def replay() -> None:
            with driver.current():
                for start in starts:
                    start()

        return replay
