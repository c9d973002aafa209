"""ROCm kernels on this CPU, from the LLVM IR that their code object keeps.

That checks all but AMD's back end. work_groups.ll gives the intrinsics their meaning.
"""

import ctypes
import mmap
import platform
import re
import zlib
from collections.abc import Callable, Sequence
from importlib import resources

import llvmlite.binding as llvm
import numpy as np

from qnnc.artifact.gpu_plan import IR_SECTION, Launch, Plan
from qnnc.errors import QnncError, TargetError
from qnnc.runtime.emulation.host_memory import InHostMemory
from qnnc.runtime.gpu.device import Bytes

_FIBER_BYTES = 8192 + 262144
_POINTER, _INTEGER = ctypes.c_void_p, ctypes.c_int32
_KERNEL = re.compile(r"^define amdgpu_kernel void @(\w+)\((.*)$", re.MULTILINE)
_ONLY_FOR_GPUS = re.compile(
    r"^target .*|^ *fence .*|amdgpu_kernel|,? addrspace\(\d\)", re.MULTILINE
)


def require_fibers() -> None:
    if platform.libc_ver()[0] != "glibc":
        raise TargetError("emulating ROCm needs Linux with glibc")


class EmulatedAmdGpu(InHostMemory):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        require_fibers()
        text = _kept_ir(plan.code)
        self.parameters = {name: rest.count("%") for name, rest in _KERNEL.findall(text)}
        """How many each kernel has."""
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        builder = llvm.JITLibraryBuilder().add_current_process()
        builder.add_ir(_for_this_cpu(text, self.parameters))
        for name in ("begin_launch", "take_turn", *(f"start.{each}" for each in self.parameters)):
            builder.export_symbol(name)
        self._jit = llvm.create_lljit_compiler(use_jit_link=True)
        self._code = builder.link(self._jit, "kernels")
        self._fibers = np.frombuffer(mmap.mmap(-1, self.threads * _FIBER_BYTES), np.uint8)
        begin = ctypes.CFUNCTYPE(None, _POINTER, _INTEGER, _POINTER, _POINTER)
        self._begin_launch = begin(self._code["begin_launch"])
        self._take_turn = ctypes.CFUNCTYPE(*[_INTEGER] * 4)(self._code["take_turn"])

    def record(self, launches: Sequence[Launch], buffers: Sequence[Bytes]) -> Callable[[], None]:
        def replay() -> None:
            for kernel, blocks, views in launches:
                self.launch(kernel, blocks, [buffers[n].ctypes.data + at for n, at, _ in views])

        return replay

    def launch(self, kernel: str, blocks: int, addresses: Sequence[int]) -> None:
        threads, table = self.threads, (_POINTER * len(addresses))(*addresses)
        self._begin_launch(self._fibers.ctypes.data, threads, self._code[f"start.{kernel}"], table)
        for block in range(blocks):
            # Every other block takes its threads backward, so that a missing barrier shows.
            while not (finished := self._take_turn(block, threads, block % 2 * (threads - 1))):
                pass
            if finished < threads:
                raise QnncError(f"{kernel}: only some threads of a block reach a barrier")


def _kept_ir(code_object: bytes) -> str:
    file = llvm.ObjectFileRef.from_data(code_object)
    for section in file.sections():
        if section.name() == IR_SECTION.encode():
            return zlib.decompress(section.data()).decode()
    raise TargetError("its code object was saved without the IR to emulate; compile it again")


def _for_this_cpu(text: str, parameters: dict[str, int]) -> str:
    scheduler = resources.files("qnnc.runtime.emulation").joinpath("work_groups.ll")
    kernels = _ONLY_FOR_GPUS.sub("", text).replace("@llvm.amdgcn.", "@amdgcn.")
    starts = (_start(*each) for each in parameters.items())
    return "\n".join([scheduler.read_text(encoding="utf-8"), kernels, *starts])


def _start(kernel: str, count: int) -> str:
    """A function that takes the kernel's arguments from a table."""
    lines = [
        f"define void @start.{kernel}(ptr %table) {{",
        f"%all = load [{count} x ptr], ptr %table",
    ]
    lines += (f"%a{n} = extractvalue [{count} x ptr] %all, {n}" for n in range(count))
    arguments = ", ".join(f"ptr %a{n}" for n in range(count))
    return "\n".join([*lines, f"call void @{kernel}({arguments})", "ret void", "}"])
