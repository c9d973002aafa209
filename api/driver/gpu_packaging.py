"""The code and the plan of a module that has been through the pipeline for a GPU."""

import zlib

from qnnc.artifact.gpu_plan import IR_SECTION, Plan
from qnnc.codegen.gpu.hardware import BLOCK_THREADS, CUDA, VULKAN
from qnnc.codegen.gpu.wgsl import to_wgsl
from qnnc.codegen.llvm_ir import to_llvm_ir
from qnnc.codegen.machine_code import to_assembly, to_object
from qnnc.codegen.targets import GpuTarget
from qnnc.dialects.program import Program
from qnnc.driver.gpu_steps import steps_of
from qnnc.errors import TargetError
from qnnc.runtime.system_tools import NO_LLD, find_lld, link


def make_plan(program: Program, target: GpuTarget) -> Plan:
    return Plan(BLOCK_THREADS, steps_of(program), _code(program, target))


def _code(program: Program, target: GpuTarget) -> bytes:
    if target.platform == VULKAN:
        return to_wgsl(program).encode()
    llvm_ir = to_llvm_ir(program.module, target)
    if target.platform == CUDA:
        return to_assembly(llvm_ir, target).encode()
    if (lld := find_lld()) is None:
        raise TargetError(f"a code object for {target.name} needs a linker, and {NO_LLD}")
    return link(lld, [to_object(llvm_ir + _as_section(llvm_ir), target)], ["-shared"])


def _as_section(llvm_ir: str) -> str:
    data = zlib.compress(llvm_ir.encode())
    contents = f'[{len(data)} x i8] c"' + "".join(f"\\{byte:02x}" for byte in data) + '"'
    return f'\n@qnnc.ir = addrspace(4) constant {contents}, section "{IR_SECTION}"'
