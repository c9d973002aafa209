"""Calling an exported library, from a C program or through ctypes."""

import ctypes
import platform
import shutil
import subprocess

import numpy as np
from runnable import require_emulation, unavailable
from support import DATA, Graph, random_array

import qnnc
from qnnc.codegen.targets import find_target
from qnnc.runtime.emulation.qemu import Guest

OK, UNSUPPORTED_CPU, INVALID_ARGUMENT, INVALID_SIZES, OUT_OF_MEMORY = range(5)
INDEX_OUT_OF_RANGE, CHECK_FAILED, TOO_LARGE, STOPPED = range(6, 10)
WEIGHTS = random_array(np.random.default_rng(0), (12, 7), "int8")
X = random_array(np.random.default_rng(1), (2, 12), "uint8")


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")


def build(folder, target, *files):
    """A C program, in which any warning is an error."""
    record = find_target(target)
    is_foreign = record.architecture != platform.machine()
    compiler = program(f"{record.architecture}-linux-gnu-gcc" if is_foreign else "cc")
    flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{folder}", "-pthread"]
    executable = folder / "program"
    subprocess.run([compiler, *flags, *files, "-Wl,-rpath,$ORIGIN", "-o", executable], check=True)
    return executable


def launcher(target, cpu=None):
    record = find_target(target)
    if record.architecture == "x86_64":
        return [program("qemu-x86_64"), "-cpu", cpu] if cpu else []
    if cpu is None and record.why_not_here() is None:
        return []
    require_emulation(target)
    return Guest(record.name, record.triple, cpu).command


def within_memory(megabytes):
    return ["sh", "-c", f'ulimit -v {1000 * megabytes}; exec "$@"', "sh"]


def execute(command, input=b""):
    return subprocess.run(command, input=input, capture_output=True)


def product(shape=X.shape, weights=WEIGHTS):
    g = Graph()
    return g.model(g.MatMulInteger(g.input("x", shape, "uint8"), weights))


def export_driver(folder, model, target, name="net.o"):
    qnnc.export(model, folder / name, target)
    return build(folder, target, DATA / "library_driver.c", folder / name)


def assert_driver_gave(result, expected, refusals=0):
    assert result.returncode == OK
    assert result.stderr.decode().splitlines() == [str(INVALID_SIZES)] * refusals + [
        " ".join([str(OK), *("x".join(map(str, each.shape)) for each in outputs)])
        for outputs in expected
    ]
    assert result.stdout == b"".join(each.tobytes() for outputs in expected for each in outputs)


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("dtype", ctypes.c_char_p),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("rank", ctypes.c_int32),
        ("element_bytes", ctypes.c_int32),
        ("variable_axis", ctypes.c_int32),
        ("is_held", ctypes.c_int32),
    )


def open_library(model, path, state=None):
    program("cc")
    qnnc.export(model, path, prefix="net", state=state)
    library = ctypes.CDLL(path)
    library.net_input.restype = library.net_output.restype = ctypes.POINTER(Tensor)
    library.net_size_name.restype = library.net_status_message.restype = ctypes.c_char_p
    library.net_run_error.restype = library.net_index_error.restype = ctypes.c_char_p
    library.net_result_data.restype = ctypes.c_void_p
    return library


def described(pointer):
    tensor = pointer.contents
    return tensor.name.decode(), tensor.dtype, tensor.shape[: tensor.rank], tensor.element_bytes


def pointers(*addresses):
    return (ctypes.c_void_p * len(addresses))(*addresses)
