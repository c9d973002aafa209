"""The code that emulating a CPU takes.

Under qemu a harness makes a program of the model's own machine code. qemu lacks x86's VNNI
instructions, so there the model is built for a lesser CPU, with each intrinsic replaced by its
meaning. That checks the packing, the tiles and the epilogues, but not the target's machine code.
"""

import re
from dataclasses import replace
from functools import cache

import llvmlite.binding as llvm

from qnnc.artifact import Artifact
from qnnc.codegen.emulation.x86_meanings import meaning
from qnnc.codegen.machine_code import plain_object, read_ir, to_object
from qnnc.codegen.targets import TARGETS, Target


@cache
def harness(target: Target) -> tuple[bytes, ...]:
    """The objects that define `main`, and the C library where qemu's Linux has none."""
    files = ["main.ll", *["hexagon_libc.ll"] * (target.architecture == "hexagon")]
    return tuple(plain_object([read_ir(__name__, name, target)], target) for name in files)


def for_lesser_cpu(artifact: Artifact, llvm_ir: str, target: Target) -> Artifact:
    lesser = _stand_in()
    portable = re.sub(r' "(tune-cpu|target-cpu|target-features)"="[^"]*"', "", llvm_ir)
    code = to_object(substitute(portable, target), lesser)
    return replace(artifact, triple=lesser.triple, features=lesser.features, objects=(code,))


def _stand_in() -> Target:
    """Never more than AVX2, so that a CPU with the target's instructions takes the same path."""
    avx2 = TARGETS["x86-avx2"]
    return TARGETS["generic"] if avx2.why_not_here() else avx2


def substitute(llvm_ir: str, target: Target) -> str:
    """The same IR without the target's own intrinsics. Every CPU has the float one's."""
    integer = (each for each in target.instructions if not each.is_float)
    module = llvm.parse_assembly(llvm_ir, llvm.create_context())
    for number, instruction in enumerate((*integer, *target.shuffles, *target.packs)):
        if (call := f"@{instruction.intrinsic}(") in llvm_ir:
            name = f"@qnnc.meaning.{number}"
            types = [str(operand.type) for operand in module.get_function(call[1:-1]).arguments]
            llvm_ir = llvm_ir.replace(call, f"{name}(") + meaning(name, instruction, types)
    return llvm_ir
