"""A model built for a lesser CPU, with each of its target's intrinsics replaced by its meaning.

This serves x86, whose VNNI instructions qemu lacks. It checks the packing, the tiles and the
epilogues, but not the target's own machine code.
"""

import re
from dataclasses import replace

import llvmlite.binding as llvm

from qnnc.codegen.machine_code import to_object
from qnnc.codegen.targets import TARGETS, Target
from qnnc.runtime.artifact import Artifact
from qnnc.runtime.emulation.meanings import meaning
from qnnc.runtime.files import StrPath
from qnnc.runtime.native import NativeModel


class SubstitutedModel(NativeModel):
    def __init__(
        self, artifact: Artifact, llvm_ir: str, target: Target, threads: int | None
    ) -> None:
        lesser = _stand_in()
        portable = re.sub(r' "(tune-cpu|target-cpu|target-features)"="[^"]*"', "", llvm_ir)
        code = to_object(substitute(portable, target), lesser)
        super().__init__(
            replace(artifact, triple=lesser.triple, features=lesser.features, object_code=code),
            threads,
        )
        self._original = artifact

    def _write(self, path: StrPath) -> None:
        self._original.write(path)


def _stand_in() -> Target:
    """Never more than AVX2, so that a CPU with the target's instructions takes the same path."""
    avx2 = TARGETS["x86-avx2"]
    return TARGETS["generic"] if avx2.why_not_here() else avx2


def substitute(llvm_ir: str, target: Target) -> str:
    """The same IR without the target's own intrinsics. Every CPU has the float one's."""
    integer = (each for each in target.instructions if not each.is_float)
    module = llvm.parse_assembly(llvm_ir, llvm.create_context())
    for number, instruction in enumerate((*integer, *target.shuffles)):
        if (call := f"@{instruction.intrinsic}(") in llvm_ir:
            name = f"@qnnc.meaning.{number}"
            types = [str(operand.type) for operand in module.get_function(call[1:-1]).arguments]
            llvm_ir = llvm_ir.replace(call, f"{name}(") + meaning(name, instruction, types)
    return llvm_ir
