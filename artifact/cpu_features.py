"""Where a CPU or its operating system reports each feature, by LLVM's names."""

import ctypes
import sys
from typing import NamedTuple

EAX, EBX, ECX, EDX = range(4)
_YMM, _ZMM = 0x06, 0xE6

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
    """On Linux a bit of what `getauxval` answers, and on macOS a sysctl."""

    entry: int
    bit: int
    sysctl: str


X86_FEATURES = {
    "fma": X86Feature(1, 0, ECX, 12, _YMM),
    "movbe": X86Feature(1, 0, ECX, 22),
    "avx": X86Feature(1, 0, ECX, 28, _YMM),
    "f16c": X86Feature(1, 0, ECX, 29, _YMM),
    "bmi": X86Feature(7, 0, EBX, 3),
    "avx2": X86Feature(7, 0, EBX, 5, _YMM),
    "bmi2": X86Feature(7, 0, EBX, 8),
    "avx512f": X86Feature(7, 0, EBX, 16, _ZMM),
    "avx512dq": X86Feature(7, 0, EBX, 17, _ZMM),
    "avx512cd": X86Feature(7, 0, EBX, 28, _ZMM),
    "avx512bw": X86Feature(7, 0, EBX, 30, _ZMM),
    "avx512vl": X86Feature(7, 0, EBX, 31, _ZMM),
    "avx512vbmi": X86Feature(7, 0, ECX, 1, _ZMM),
    "avx512vnni": X86Feature(7, 0, ECX, 11, _ZMM),
    "avxvnni": X86Feature(7, 1, EAX, 4, _YMM),
    "lzcnt": X86Feature(0x80000001, 0, ECX, 5),
}

ARM_FEATURES = {
    "neon": ArmFeature(AT_HWCAP, 1, "hw.optional.neon"),
    "dotprod": ArmFeature(AT_HWCAP, 20, "hw.optional.arm.FEAT_DotProd"),
    "i8mm": ArmFeature(AT_HWCAP2, 13, "hw.optional.arm.FEAT_I8MM"),
}


def arm_host_features() -> frozenset[str]:
    """This AArch64 machine's features, for which LLVM's own list is not enough."""
    libc = ctypes.CDLL(None)

    def has(feature: ArmFeature) -> bool:
        if sys.platform != "darwin":
            libc.getauxval.restype = ctypes.c_ulong
            return bool(libc.getauxval(ctypes.c_ulong(feature.entry)) >> feature.bit & 1)
        value, size = ctypes.c_int32(0), ctypes.c_size_t(4)
        name = feature.sysctl.encode()
        libc.sysctlbyname(name, ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
        return bool(value.value)

    return frozenset(name for name, feature in ARM_FEATURES.items() if has(feature))
