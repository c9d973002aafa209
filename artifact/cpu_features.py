"""Where a CPU or its operating system reports each feature, by LLVM's names."""

import ctypes
from typing import NamedTuple

from qnnc.artifact.systems import MACOS, THIS_SYSTEM, WINDOWS

EAX, EBX, ECX, EDX = range(4)
YMM, _ZMM = 0x06, 0xE6

AT_HWCAP, AT_HWCAP2 = 16, 26


class X86Feature(NamedTuple):
    """A bit of what `cpuid` answers."""

    leaf: int
    subleaf: int
    register: int
    bit: int
    saved_state: int = 0
    """The bits of XCR0 by which the operating system says that it saves the registers."""


class ArmFeature(NamedTuple):
    """On Linux a bit of what `getauxval` answers, on macOS a sysctl, and on Windows a number."""

    entry: int
    bit: int
    sysctl: str
    processor_feature: int


X86_FEATURES = {
    "fma": X86Feature(1, 0, ECX, 12, YMM),
    "movbe": X86Feature(1, 0, ECX, 22),
    "avx": X86Feature(1, 0, ECX, 28, YMM),
    "f16c": X86Feature(1, 0, ECX, 29, YMM),
    "bmi": X86Feature(7, 0, EBX, 3),
    "avx2": X86Feature(7, 0, EBX, 5, YMM),
    "bmi2": X86Feature(7, 0, EBX, 8),
    "avx512f": X86Feature(7, 0, EBX, 16, _ZMM),
    "avx512dq": X86Feature(7, 0, EBX, 17, _ZMM),
    "avx512cd": X86Feature(7, 0, EBX, 28, _ZMM),
    "avx512bw": X86Feature(7, 0, EBX, 30, _ZMM),
    "avx512vl": X86Feature(7, 0, EBX, 31, _ZMM),
    "avx512vbmi": X86Feature(7, 0, ECX, 1, _ZMM),
    "avx512vnni": X86Feature(7, 0, ECX, 11, _ZMM),
    "avxvnni": X86Feature(7, 1, EAX, 4, YMM),
    "lzcnt": X86Feature(0x80000001, 0, ECX, 5),
}

ARM_FEATURES = {
    "neon": ArmFeature(AT_HWCAP, 1, "hw.optional.neon", 19),
    "dotprod": ArmFeature(AT_HWCAP, 20, "hw.optional.arm.FEAT_DotProd", 43),
    "i8mm": ArmFeature(AT_HWCAP2, 13, "hw.optional.arm.FEAT_I8MM", 66),
}


def arm_host_features() -> frozenset[str]:
    """This AArch64 machine's features, for which LLVM's own list is not enough."""
    return frozenset(name for name, feature in ARM_FEATURES.items() if _host_has(feature))


def _host_has(feature: ArmFeature) -> bool:
    if THIS_SYSTEM is WINDOWS:
        kernel = ctypes.CDLL("kernel32.dll")
        return bool(kernel.IsProcessorFeaturePresent(feature.processor_feature))
    libc = ctypes.CDLL(None)
    if THIS_SYSTEM is MACOS:
        value, size = ctypes.c_int32(0), ctypes.c_size_t(4)
        name = feature.sysctl.encode()
        libc.sysctlbyname(name, ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
        return bool(value.value)
    libc.getauxval.restype = ctypes.c_ulong
    return bool(libc.getauxval(ctypes.c_ulong(feature.entry)) >> feature.bit & 1)
