"""The interpreter as a device."""

from collections.abc import Callable, Sequence

import numpy as np

from qnnc.artifact.gpu_plan import Launch, Plan
from qnnc.runtime.emulation.host_memory import InHostMemory
from qnnc.runtime.emulation.ptx.memory import GlobalMemory, SharedMemory, Traffic
from qnnc.runtime.emulation.ptx.scheduler import Routine
from qnnc.runtime.emulation.ptx.syntax import Kernel, PtxError, parse
from qnnc.runtime.emulation.ptx.threads import Grid
from qnnc.runtime.gpu.device import Bytes

_THREADS_AT_ONCE = 16384  # enough to hide Python's cost, and few enough for the CPU's caches
_SHARED_BYTES = 48 * 1024


class Interpreter(InHostMemory):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._routines = {name: Routine(each) for name, each in parse(plan.code.decode()).items()}
        self.bank_conflicts: int | None = None
        """Set it to 0, and it counts them."""
        self.traffic: dict[str, Traffic] | None = None
        """Set it to an empty dict, and it counts each kernel's."""

    def record(self, launches: Sequence[Launch], buffers: Sequence[Bytes]) -> Callable[[], None]:
        def replay() -> None:
            for kernel, blocks, views in launches:
                memory = [(buffers[which][at : at + size], at) for which, at, size in views]
                self.launch(kernel, blocks, GlobalMemory(memory))

        return replay

    def kernel(self, name: str) -> Kernel:
        if name not in self._routines:
            raise PtxError(f"there is no kernel {name}")
        return self._routines[name].kernel

    def launch(self, name: str, blocks: int, memory: GlobalMemory) -> None:
        kernel, routine, threads = self.kernel(name), self._routines[name], self.threads
        if len(kernel.parameters) != len(memory.pointers):
            given, taken = len(memory.pointers), len(kernel.parameters)
            raise PtxError(f"{name} takes {taken} arguments, not {given}")
        if kernel.shared_bytes > _SHARED_BYTES:
            raise PtxError(f"{name} declares more than {_SHARED_BYTES} bytes of shared memory")

        traffic = None if self.traffic is None else self.traffic.setdefault(name, Traffic())
        for first in range(0, blocks, at_once := _THREADS_AT_ONCE // threads):
            count, is_counting = min(at_once, blocks - first), self.bank_conflicts is not None
            block, thread = np.divmod(np.arange(count * threads, dtype=np.uint32), threads)
            special = {
                "%tid.x": thread,
                "%ctaid.x": block + first,
                "%ntid.x": np.full_like(thread, threads),
                "%nctaid.x": np.full_like(thread, blocks),
            }
            shared = SharedMemory(count, threads, kernel.shared_bytes, is_counting)
            local = SharedMemory(len(thread), 1, kernel.frame_bytes, counts_conflicts=False)
            grid = Grid(kernel, len(thread), special, memory, shared, local, traffic)
            with np.errstate(all="ignore"):
                routine.run(grid, threads)
            if self.bank_conflicts is not None:
                self.bank_conflicts += shared.bank_conflicts
