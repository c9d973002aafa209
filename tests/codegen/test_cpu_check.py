"""A library refuses a CPU that lacks its target's features."""

import ctypes
import platform
import sys
from dataclasses import replace

import numpy as np
import pytest
from c_libraries import (
    OK,
    UNSUPPORTED_CPU,
    WEIGHTS,
    X,
    execute,
    export_driver,
    launcher,
    product,
    program,
)

import qnnc
from qnnc.artifact.cpu_features import X86_FEATURES
from qnnc.artifact.host import host_features
from qnnc.codegen.library import Build, standalone_object
from qnnc.codegen.library.cpu_check import cpu_check
from qnnc.codegen.library.interface import Interface
from qnnc.codegen.targets import TARGETS, find_target
from qnnc.driver.linkers import shared_library_linker

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="builds Linux programs")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")


# What each of qemu's CPU models has, of the features that any target needs.
OLDER_CPUS = {
    "x86_64": {
        "qemu64": set(),
        "max,-xsave": {"bmi", "bmi2", "lzcnt", "movbe"},
        "max,-avx512f,-avx-vnni": set(TARGETS["x86-avx2"].features),
    },
    "aarch64": {
        "cortex-a53": {"neon"},
        "neoverse-n1": {"neon", "dotprod"},
        "max": {"neon", "dotprod", "i8mm"},
    },
}


@pytest.mark.parametrize(
    "target",
    [
        name
        for name, each in TARGETS.items()
        if each.architecture in {platform.machine(), "aarch64"}
    ],
)
def test_library_refuses_a_cpu_that_lacks_its_features(target, tmp_path):
    record = find_target(target)
    cpus = OLDER_CPUS[record.architecture]
    launchers = [launcher(target, cpu) for cpu in cpus]
    executable = export_driver(tmp_path, product(), target, "net.so")
    for command, features in zip(launchers, cpus.values(), strict=True):
        result = execute([*command, executable, ""], bytes(X))
        if missing := [feature for feature in record.features if feature not in features]:
            assert result.returncode == UNSUPPORTED_CPU
            assert result.stderr.decode().splitlines()[-1] == f"lacks {missing[0]}"
        else:
            assert result.returncode == OK
            assert result.stdout == bytes(X.astype(np.int32) @ WEIGHTS)


def empty_library(target):
    llvm_ir = "define i32 @qnnc_run(ptr %a, ptr %b, ptr %c, ptr %d) { ret i32 0 }"
    return standalone_object(
        [Build(llvm_ir, Interface("net", (), (), (), 0, ()), target)], b"", b""
    )


@on_x86
def test_cpuid_agrees_with_llvm(tmp_path):
    program("cc")
    has = tuple(name for name in X86_FEATURES if name in host_features())
    lacks = [name for name in X86_FEATURES if name not in has]
    for number, extra in enumerate([None, *lacks]):
        target = replace(find_target("generic"), features=(*has, extra) if extra else has)
        link = shared_library_linker(target, f"net{number}.so")
        (tmp_path / f"net{number}.so").write_bytes(link(empty_library(target)).library)
        missing_feature = ctypes.CDLL(tmp_path / f"net{number}.so").net_missing_feature
        missing_feature.restype = ctypes.c_char_p
        assert missing_feature() == (extra and extra.encode())


def test_macos_object_asks_sysctl():
    target = replace(TARGETS["arm-neon"], triple="arm64-apple-darwin23", features=("dotprod",))
    code = empty_library(target)
    assert code.startswith(bytes.fromhex("cffaedfe"))  # Mach-O
    assert b"_sysctlbyname" in code and b"FEAT_DotProd" in code and b"getauxval" not in code


def test_feature_that_cannot_be_checked_is_an_error():
    with pytest.raises(qnnc.TargetError, match="cannot check the CPU for sme"):
        cpu_check(replace(TARGETS["arm-neon"], features=("sme",)))
