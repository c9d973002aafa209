"""A library's names come from its file's, and must not be someone else's."""

import re
import sys

import pytest
from c_libraries import execute, product, program
from commands import complaint, qnnc_command
from fresh_python import run_python
from support import DIGITS, slow

import qnnc
from qnnc.codegen.library.interface import prefix_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux libraries")


def exported(path, *options):
    listing = execute([program("nm"), "--extern-only", "--defined-only", *options, path])
    return set(re.findall(r" \w (\w+)", listing.stdout.decode()))


@pytest.mark.parametrize(
    ("stem", "prefix"),
    [
        ("llvm", "llvm"),
        slow("api", "api"),
        slow("timer", "model_timer"),
        ("pthread", "model_pthread"),
    ],
)
def test_library_exports_what_its_header_declares(stem, prefix, tmp_path):
    export = "import sys, c_libraries, qnnc; qnnc.export(c_libraries.product(), sys.argv[1])"
    run_python(export, path := tmp_path / f"{stem}.o")  # apart, because LLVM would abort
    declared = set(re.findall(rf"\b({prefix}_\w+)\(", path.with_suffix(".h").read_text()))
    assert exported(path) == declared >= {f"{prefix}_create", f"{prefix}_run"}


def test_no_file_name_gives_a_function_of_this_libc(tmp_path):
    libc = execute([program("cc"), "-print-file-name=libc.so.6"]).stdout.decode().strip()
    theirs = exported(libc, "--dynamic") or pytest.skip("the C library is not glibc")
    qnnc.export(product(), tmp_path / "net.o")
    endings = [name.removeprefix("net") for name in exported(tmp_path / "net.o")]
    stems = {name.removesuffix(end) for name in theirs for end in endings if name.endswith(end)}
    assert "sem" in stems
    assert not theirs & {prefix_for(stem) + end for stem in stems for end in endings}


def test_prefix_of_libc_is_refused(tmp_path):
    options = "-o", tmp_path / "net.o", "--prefix", "sem"
    assert "already has a sem_destroy" in complaint(qnnc_command, "compile", DIGITS, *options)
