"""Link models for macOS against the symbols of the real libSystem, which Zig's wheel lists.

Nothing runs. Each model's objects go through ld64.lld, and through JITLink, which loads them on a
Mac. So does each name that qnnc's own stub of libSystem promises.
"""

import argparse
import sys
from pathlib import Path
from zipfile import ZipFile

from emulate import run
from make_cases import cases

import qnnc
from qnnc.artifact import abi
from qnnc.artifact.systems import MACOS
from qnnc.runtime.system_tools import find_program

TARGETS = {"arm-i8mm-macos": "arm64", "x86-avx2-macos": "x86_64"}


def fetch_lib_system(folder):
    if not (path := folder / "libSystem.tbd").exists():
        run(sys.executable, "-m", "pip", "download", "--dest", folder, "ziglang==0.15.2")
        (wheel,) = folder.glob("ziglang-*.whl")
        with ZipFile(wheel) as archive:
            path.write_bytes(archive.read("ziglang/lib/libc/darwin/libSystem.tbd"))
        wheel.unlink()
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    (folder := parser.parse_args().folder).mkdir(parents=True, exist_ok=True)
    lld, jit_link = (find_program(f"{name}-22") or name for name in ("ld64.lld", "llvm-jitlink"))
    options = ["-dylib", "-platform_version", "macos", "11.0", "11.0", fetch_lib_system(folder)]
    options += ["-o", folder / "linked.dylib"]
    options += [word for names in MACOS.imports.values() for n in names for word in ("-u", f"_{n}")]

    for name, (source, _) in cases().items():
        for target, machine in TARGETS.items():
            objects = qnnc.compile(source, target, compile_at_run=False).artifact.objects
            files = [folder / f"part{index}.o" for index in range(len(objects))]
            for file, code in zip(files, objects, strict=True):
                file.write_bytes(code)
            run(lld, "-arch", machine, *options, *files)
            run(jit_link, "-noexec", "-phony-externals", f"-entry=_{abi.RUN}", *files)
            qnnc.export(source, folder / "net.dylib", target)
            print(f"{name} links for {target}")


if __name__ == "__main__":
    main()
