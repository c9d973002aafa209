"""The IR by which a library asks whether the CPU has its target's features."""

from collections.abc import Mapping
from typing import TypeVar

from qnnc.artifact.cpu_features import ARM_FEATURES, X86_FEATURES, YMM
from qnnc.artifact.systems import LINUX, MACOS, WINDOWS
from qnnc.codegen.library.constants import string_constant
from qnnc.codegen.machine_code import read_ir
from qnnc.codegen.targets import Target
from qnnc.errors import TargetError

_Feature = TypeVar("_Feature")

# LLVM has no intrinsic for cpuid, and llvmlite no assembler for an architecture other than the
# host's. So these two functions are bytes, in one calling convention for every system.
_X86_FUNCTIONS = {
    "void @qnnc.cpuid(i32 %leaf, i32 %subleaf, ptr %registers)": (
        "53",  # push rbx
        "49 89 d0",  # mov r8, rdx
        "89 f8",  # mov eax, edi
        "89 f1",  # mov ecx, esi
        "0f a2",  # cpuid
        "41 89 00",  # mov [r8], eax
        "41 89 58 04",  # mov [r8 + 4], ebx
        "41 89 48 08",  # mov [r8 + 8], ecx
        "41 89 50 0c",  # mov [r8 + 12], edx
        "5b",  # pop rbx
        "c3",  # ret
    ),
    "i32 @qnnc.xcr0()": (
        "31 c9",  # xor ecx, ecx
        "0f 01 d0",  # xgetbv
        "c3",  # ret
    ),
}


def cpu_check(target: Target) -> str:
    """Defines `ptr @api.missing_feature()`."""
    lines: list[str] = []
    questions: dict[str, str] = {}
    if target.architecture == "x86_64":
        lines.append(read_ir("qnnc.codegen.library", "x86_features.ll", target))
        for name, feature in _features(target, X86_FEATURES).items():
            if target.system.reports_avx512_late:
                feature = feature._replace(saved_state=feature.saved_state & YMM)
            questions[name] = f"@cpuid_has({', '.join(f'i32 {field}' for field in feature)})"
    elif target.architecture == "aarch64":
        lines.append(read_ir("qnnc.codegen.library", f"{target.system.name}_features.ll", target))
        for name, (entry, bit, sysctl, number) in _features(target, ARM_FEATURES).items():
            lines.append(string_constant(f"@sysctl.{name}", sysctl))
            questions[name] = {
                LINUX: f"@auxv_has(i64 {entry}, i64 {bit})",
                MACOS: f"@sysctl_has(ptr @sysctl.{name})",
                WINDOWS: f"@windows_has(i32 {number})",
            }[target.system]

    body, missing = [], "null"
    for name, question in reversed(questions.items()):
        lines.append(string_constant(f"@feature.{name}", name))
        body.append(f"%has.{name} = call i1 {question}")
        body.append(f"%from.{name} = select i1 %has.{name}, ptr {missing}, ptr @feature.{name}")
        missing = f"%from.{name}"
    head = "define ptr @api.missing_feature() #0 {"
    return "\n".join([*lines, head, *body, f"ret ptr {missing}", "}"])


def raw_functions(target: Target) -> list[str]:
    """What `cpu_check` calls. The optimizer must not see them, for their bodies seem empty."""
    if target.architecture != "x86_64":
        return []
    definitions = []
    for head, instructions in _X86_FUNCTIONS.items():
        code = [f"i8 {byte}" for byte in bytes.fromhex(" ".join(instructions))]
        prologue = f"[{len(code)} x i8] [{', '.join(code)}]"
        definitions.append(
            f"define x86_64_sysvcc {head} naked nounwind prologue {prologue} {{ unreachable }}"
        )
    return definitions


def _features(target: Target, known: Mapping[str, _Feature]) -> dict[str, _Feature]:
    if unknown := [name for name in target.features if name not in known]:
        raise TargetError(f"a library for {target.name} cannot check the CPU for {unknown[0]}")
    return {name: known[name] for name in target.features}
