"""Run check_this_system.py on conda-forge's Python for Windows or for Arm, from x86-64 Linux.

It needs micromamba and lld, and Wine with MinGW's gcc, or qemu-user with AArch64's libc and
libstdc++. All else is installed into the folder, once.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from check_install import PROJECT, ROOT, requirement
from make_cases import ARM, X86, make_cases

import qnnc
from qnnc.artifact.systems import LINUX, WINDOWS

PYTHON = "3.12"


def run(*command, input=b"", **options):
    """Returns its output. Python under Wine needs a pipe for each stream."""
    if shutil.which(command[0]) is None:
        sys.exit(f"{command[0]} is not installed; docs/systems.md lists what these checks need")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    result = subprocess.run(command, input=input, **pipes, **options)
    output = result.stdout.decode(errors="replace")
    if result.returncode:
        sys.exit(f"{output}failed: {shlex.join(map(str, command))}")
    return output


def install(prefix, site_packages, conda_platform, wheel_platforms):
    wanted = [*PROJECT["project"]["dependencies"], "pytest", "colorama"]
    if not (prefix / "conda-meta").exists():
        place = "--prefix", prefix, "--platform", conda_platform
        run("micromamba", "create", "--yes", "-c", "conda-forge", *place, f"python={PYTHON}")
    pip = [sys.executable, "-m", "pip", "install", "--upgrade", "--target", prefix / site_packages]
    pip += ["--only-binary=:all:", f"--python-version={PYTHON}", "--no-compile"]
    pip += [f"--platform={each}" for each in wheel_platforms]
    if not (stamp := prefix / "installed.txt").exists() or stamp.read_text() != str(wanted):
        run(*pip, *wanted)
        stamp.write_text(str(wanted))
    with TemporaryDirectory() as scratch:
        run(*pip, "--no-deps", requirement("wheel", Path(scratch)))


def windows(folder):
    """The command that starts its Python."""
    install(folder / "python", "Lib/site-packages", "win-64", ["win_amd64"])
    os.environ["WINEPREFIX"], os.environ["WINEDEBUG"] = str(folder / "wine"), "-all"
    # Microsoft's own C library, and no offer to download .NET or a browser.
    os.environ["WINEDLLOVERRIDES"] = "ucrtbase=n,b;mscoree=;mshtml="
    if not (folder / "wine").exists():
        run("wine", "winecfg", "-v", "win10")
    return ["wine", folder / "python" / "python.exe"]


def arm(folder):
    wheels = [f"manylinux_2_{glibc}_aarch64" for glibc in range(17, 37)]
    install(folder / "python", f"lib/python{PYTHON}/site-packages", "linux-aarch64", wheels)
    # Python takes this script for itself, so that it can start another Python.
    script, python = folder / "python/bin/emulated", folder / f"python/bin/python{PYTHON}"
    qemu = ["qemu-aarch64", "-cpu", "max,sve=off,pauth=off", "-L", "/usr/aarch64-linux-gnu"]
    script.write_text(
        f'#!/bin/sh\nexec {shlex.join([*qemu, "-0", str(script), str(python)])} "$@"\n'
    )
    script.chmod(0o755)
    return [script]


def check_c_programs_for_windows(cases):
    """The example, with the library and with the object, prints the logits of this machine."""
    built, pixels = cases / "windows-x86_64", (ROOT / "examples/c/digit.txt").read_bytes()
    image = np.array(pixels.split(), np.float32).reshape(1, 1, 8, 8) / 16
    (logits,) = qnnc.compile(cases / "digits.onnx").run(image)
    qnnc.export(cases / "digits.onnx", built / "digits.obj", "x86-avx2")
    for library in ("digits.lib", "digits.obj"):
        files = (
            ROOT / "examples/c/classify.c",
            built / library,
            "-Wl,--defsym,__chkstk=___chkstk_ms",
        )
        run("x86_64-w64-mingw32-gcc", f"-I{built}", *files, "-o", built / "classify.exe")
        printed = run("wine", built / "classify.exe", input=pixels).split()[1:-2]
        if np.array(printed, np.float32).tobytes() != logits.tobytes():
            sys.exit(f"with {library}, the C program prints {printed} instead of {logits}")
        print(f"a C program with {library} gives the same bits")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=("windows", "arm"))
    parser.add_argument("folder", type=lambda name: Path(name).absolute())
    options, for_pytest = parser.parse_known_args()
    os.environ.pop("PYTHONPATH", None)
    is_windows, cases = options.system == "windows", options.folder / "cases"
    shutil.rmtree(cases, ignore_errors=True)
    make_cases(cases, [(X86, WINDOWS) if is_windows else (ARM, LINUX)])
    python = (windows if is_windows else arm)(options.folder)

    os.environ["QNNC_CASES"] = f"Z:{cases}" if is_windows else str(cases)
    pytest = "-m", "pytest", "-v", "-p", "no:cacheprovider", *for_pytest
    print(run(*python, *pytest, "tests/systems/check_this_system.py", cwd=ROOT))
    if is_windows:
        check_c_programs_for_windows(cases)


if __name__ == "__main__":
    main()
