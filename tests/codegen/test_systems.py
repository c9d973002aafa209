"""Building for Linux, macOS and Windows. tests/systems/ runs the results, outside `make test`."""

import re
from dataclasses import replace

import pytest
from c_libraries import X, execute, product, program
from runnable import unavailable
from support import assert_same_bits, slow

import qnnc
from qnnc.artifact.host import why_not_here
from qnnc.artifact.systems import LINUX, MACOS, THIS_SYSTEM, WINDOWS, system_of
from qnnc.codegen.machine_code import plain_object
from qnnc.codegen.targets import TARGETS, find_target
from qnnc.runtime.coff import without_negative_addends
from qnnc.runtime.system_tools import NO_LLD, find_lld
from qnnc.tools import cli

ELF, MACH_O, COFF_X86, COFF_ARM = b"\x7fELF", bytes.fromhex("cffaedfe"), b"\x64\x86", b"\x64\xaa"

pytestmark = pytest.mark.skipif(THIS_SYSTEM is not LINUX, reason="takes this machine for Linux")


@pytest.fixture
def on_a_mac(monkeypatch):
    """As far as the names of targets go."""
    target = replace(TARGETS["arm-dotprod"], triple="arm64-apple-darwin23.4.0")
    monkeypatch.setitem(TARGETS, target.name, target)


@pytest.fixture
def lld():
    return find_lld() or unavailable(NO_LLD)


@pytest.mark.parametrize(
    ("name", "magic"),
    [
        ("x86-avx2-linux", ELF),
        ("x86-avx2-macos", MACH_O),
        ("x86-avx2-windows", COFF_X86),
        ("arm-dotprod-windows", COFF_ARM),
    ],
)
def test_the_name_chooses_the_system(name, magic):
    model = qnnc.compile(product(), name)
    assert model.target == name.rpartition("-")[0]
    assert all(each.startswith(magic) for each in model.artifact.objects)


def test_a_file_for_another_system_is_refused_and_not_confused_in_the_cache(tmp_path):
    outputs = qnnc.compile(product(), "generic").run(X)
    qnnc.compile(product(), "generic-windows").save(tmp_path / "net.qnnc")
    with pytest.raises(qnnc.TargetError, match=r"built for \S+windows.*this machine is \S+linux"):
        qnnc.load(tmp_path / "net.qnnc")
    assert_same_bits(qnnc.compile(product(), "generic-linux").run(X), outputs)


def test_macos_has_two_names(monkeypatch):
    monkeypatch.setattr("llvmlite.binding.get_process_triple", lambda: "arm64-apple-darwin23.4.0")
    assert why_not_here(find_target("arm-neon-macos").triple, ()) is None
    assert why_not_here("arm64-apple-darwin22.1.0", ()) is None
    assert why_not_here(find_target("arm-neon-linux").triple, ()) is not None
    assert system_of("arm64-apple-darwin22.1.0") is MACOS


@pytest.mark.parametrize("output", ["net.qnnc", "net.o"])
def test_this_machines_system_is_never_taken_silently(output, on_a_mac, tmp_path, caplog):
    (model := tmp_path / "m.onnx").write_bytes(product().SerializeToString())
    command = ["compile", str(model), "-o", str(tmp_path / output), "--target"]
    assert cli.main([*command, "arm-dotprod-linux"]) == 0
    assert ELF in (tmp_path / output).read_bytes() and not caplog.messages

    assert cli.main([*command, "arm-dotprod"]) == 0
    assert MACH_O in (tmp_path / output).read_bytes()
    (warning,) = caplog.messages
    assert re.search("is for macOS.*arm-dotprod-linux or arm-dotprod-macos", warning)


def test_a_so_is_for_linux_on_a_mac_too(on_a_mac, lld, tmp_path, caplog):
    qnnc.export(product(), tmp_path / "net.so", "arm-dotprod")
    assert (tmp_path / "net.so").read_bytes().startswith(ELF) and not caplog.messages


@pytest.mark.parametrize("target", ["arm-i8mm", slow("x86-avx512vnni")])
def test_a_dylib_links(target, lld, tmp_path):
    qnnc.export(product(("rows", 12)), tmp_path / "net.dylib", target)
    library = (tmp_path / "net.dylib").read_bytes()
    assert library.startswith(MACH_O)
    assert b"@rpath/net.dylib" in library and b"/usr/lib/libSystem.B.dylib" in library


@pytest.mark.parametrize("target", ["x86-avx2", slow("arm-i8mm")])
def test_a_dll_comes_with_its_import_library(target, lld, tmp_path):
    for _ in range(2):  # the second replaces all three files
        header = qnnc.export(product(("rows", 12)), tmp_path / "my net.dll", target).read_text()
    library, imports = ((tmp_path / f"my net.{each}").read_bytes() for each in ("dll", "lib"))
    assert library.startswith(b"MZ") and b"my net.dll" in imports
    assert set(re.findall(rb"\w+\.dll", library)) == {b"net.dll", b"kernel32.dll", b"ucrtbase.dll"}
    assert set(re.findall(r"(my_net_\w+)\(", header)) <= set(
        re.findall(r"__imp_(\w+)", imports.decode("latin-1"))
    )

    (tmp_path / "my net.lib").write_bytes(b"!<arch>\nprecious")
    with pytest.raises(qnnc.QnncError, match=r"import library of .* qnnc did not write"):
        qnnc.export(product(), tmp_path / "my net.dll", target)


def test_windows_loader_gets_no_negative_addend(tmp_path):
    llvm_ir = """define <8 x i1> @below(<8 x float> %x) nounwind {
        %is_less = fcmp olt <8 x float> %x, splat (float 3.0)
        ret <8 x i1> %is_less
    }"""
    code = plain_object([llvm_ir], find_target("x86-avx512vnni-windows"))
    objdump, listings = program("llvm-objdump-22"), []
    for each in (code, without_negative_addends(code)):
        (tmp_path / "net.obj").write_bytes(each)
        listings.append(execute([objdump, "-dr", tmp_path / "net.obj"]).stdout.decode())
    assert re.search(r"vcmpltps\s+-0x1\(%rip\).*\n.*REL32\s", listings[0])
    assert re.search(r"vcmpltps\s+\(%rip\).*\n.*REL32_1\s", listings[1])


def test_each_system_keeps_caches_in_its_own_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path / "local"))
    folders = [each.caches().relative_to(tmp_path).as_posix() for each in (LINUX, MACOS, WINDOWS)]
    assert folders == [".cache", "Library/Caches", "local"]
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert LINUX.caches() == MACOS.caches() == WINDOWS.caches() == tmp_path
