"""A model built for this CPU, with each dot-product intrinsic replaced by its meaning in IR.

This serves x86, whose VNNI instructions qemu lacks. It checks the packing, the tiles and the
epilogues, but not the target's own machine code.
"""

import re
from dataclasses import replace

import llvmlite.binding as llvm
import numpy as np

from qnnc.codegen.instructions import DotProduct
from qnnc.codegen.machine_code import to_object
from qnnc.codegen.targets import HOST, Target, find_target
from qnnc.runtime.artifact import Artifact
from qnnc.runtime.files import StrPath
from qnnc.runtime.native import NativeModel


class SubstitutedModel(NativeModel):
    def __init__(
        self, artifact: Artifact, llvm_ir: str, target: Target, threads: int | None
    ) -> None:
        host = find_target(HOST)
        portable = re.sub(r' "(tune-cpu|target-cpu|target-features)"="[^"]*"', "", llvm_ir)
        code = to_object(substitute(portable, target), host)
        super().__init__(
            replace(artifact, triple=host.triple, features=host.features, object_code=code), threads
        )
        self._original = artifact

    def save(self, path: StrPath) -> None:
        self._original.write(path)


def substitute(llvm_ir: str, target: Target) -> str:
    """The same IR without the target's integer intrinsics. Every CPU has the float one's."""
    for number, instruction in enumerate(target.instructions):
        call = f"@{instruction.intrinsic}("
        if not instruction.is_float and call in llvm_ir:
            name = f"@qnnc.meaning.{number}"
            definition = _meaning(name, instruction, _operand_types(llvm_ir, call))
            llvm_ir = llvm_ir.replace(call, f"{name}(") + definition
    return llvm_ir


def _operand_types(llvm_ir: str, call: str) -> list[str]:
    module = llvm.parse_assembly(llvm_ir, llvm.create_context())
    return [str(operand.type) for operand in module.get_function(call[1:-1]).arguments]


def _meaning(name: str, instruction: DotProduct, operand_types: list[str]) -> str:
    """A function of the intrinsic's operands: the sums if it takes them, the lhs and the rhs."""
    lanes, depth = instruction.lanes, instruction.depth
    sums, products = f"<{lanes} x i32>", f"<{lanes * depth} x i32>"
    types = dict[str, str](zip(("rhs", "lhs", "sums"), reversed(operand_types), strict=False))
    parameters = ", ".join(f"{type} %{operand}" for operand, type in reversed(types.items()))

    lines = [f"define internal {sums} {name}({parameters}) alwaysinline {{"]
    for side, dtype in (("lhs", np.dtype(instruction.lhs)), ("rhs", np.dtype(instruction.rhs))):
        narrow = f"<{lanes * depth} x i{8 * dtype.itemsize}>"
        extend = "zext" if dtype.kind == "u" else "sext"
        lines.append(f"%{side}.narrow = bitcast {types[side]} %{side} to {narrow}")
        lines.append(f"%{side}.wide = {extend} {narrow} %{side}.narrow to {products}")
    lines.append(f"%products = mul {products} %lhs.wide, %rhs.wide")
    total = "%sums" if "sums" in types else "zeroinitializer"
    for step in range(depth):
        mask = ", ".join(f"i32 {lane * depth + step}" for lane in range(lanes))
        lines.append(
            f"%term{step} = shufflevector {products} %products, {products} poison, {sums} <{mask}>"
        )
        lines.append(f"%total{step} = add {sums} {total}, %term{step}")
        total = f"%total{step}"
    return "\n".join([*lines, f"ret {sums} {total}", "}\n"])
