"""A CUDA driver whose GPU is the PTX interpreter. The real cuda-bindings can call it.

It is a `libcuda.so.1` in which every function calls back into Python. A process can load only one
library of that name, so the tests that use it run as `python fake_cuda.py FOLDER LIBRARY`, where
LIBRARY is `cuda`, `pycuda` for a stand-in, or `real-pycuda`.
"""

import ctypes
import gc
import re
import struct
import subprocess
import sys
import threading
import traceback
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from importlib import import_module
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import Graph

import qnnc
from qnnc.artifact.gpu_plan import Plan
from qnnc.lowering.linalg.tuning_log import read_log
from qnnc.runtime.emulation.ptx import Interpreter
from qnnc.runtime.emulation.ptx.memory import GlobalMemory
from qnnc.tools.cli import main

OUT_OF_MEMORY, NO_DEVICE, INVALID_CONTEXT, ILLEGAL_ADDRESS, NOT_SUPPORTED = 2, 100, 201, 700, 801
CONTEXT, MODULE, STREAM = 0x1000, 0x2000, 0x3000
ARGUMENTS = 11
ERROR_TEXT = ctypes.create_string_buffer(b"an error")


def put(address, value, type=ctypes.c_uint64):
    type.from_address(address).value = value


def words(address, count):
    return list((ctypes.c_uint64 * count).from_address(address))


class Driver:
    """Work on the stream is put off until something waits for it, as on a device."""

    LIBRARY, PREFIX = "libcuda.so.1", "cu"

    def __init__(self):
        self.capability, self.has_device, self.free_bytes = (8, 6), True, 2**20
        self.memory, self.kernels, self.queue, self.graphs = {}, [None], [], {}
        self.stacks, self.calls, self.handles = defaultdict(list), Counter(), count(0x4000)
        self.uploads, self.is_faulty = [], False

    @property
    def contexts(self):
        return self.stacks[threading.get_ident()]

    def cuInit(self, *_):
        return 0 if self.has_device else NO_DEVICE

    def cuDriverGetVersion(self, version, *_):
        put(version, 12090, ctypes.c_int)

    def cuDeviceGet(self, device, *_):
        put(device, 0, ctypes.c_int)

    def cuDeviceComputeCapability(self, major, minor, *_):
        for place, value in zip((major, minor), self.capability, strict=True):
            put(place, value, ctypes.c_int)

    def cuGetErrorString(self, error, text, *_):
        put(text, ctypes.addressof(ERROR_TEXT))

    def cuDeviceGetAttribute(self, value, attribute, *_):
        put(value, self.capability[attribute % 2**32 - 75], ctypes.c_int)

    def cuDevicePrimaryCtxRetain(self, context, *_):
        put(context, CONTEXT)

    def cuCtxPushCurrent(self, context, *_):
        self.contexts.append(context)

    def cuCtxPopCurrent(self, context, *_):
        put(context, self.contexts.pop())

    def cuModuleLoadData(self, module, image, *_):
        self.gpu = Interpreter(Plan(128, (), ctypes.string_at(image)))
        put(module, MODULE)

    cuModuleLoadDataEx = cuModuleLoadData

    def cuModuleGetFunction(self, function, module, name, *_):
        put(function, len(self.kernels))
        self.kernels.append(ctypes.string_at(name).decode())

    def cuStreamCreate(self, stream, *_):
        put(stream, STREAM)

    def cuMemAlloc(self, pointer, size, *_):
        if size > self.free_bytes:
            return OUT_OF_MEMORY
        array = np.empty(size + 256, np.uint8)
        array = array[-array.ctypes.data % 256 :][:size]
        self.memory[array.ctypes.data] = array
        put(pointer, array.ctypes.data)

    def cuMemFree(self, pointer, *_):
        del self.memory[pointer]

    def cuMemcpyHtoDAsync(self, destination, source, size, stream, *_):
        self.uploads.append(size)
        self._enqueue(stream, ctypes.memmove, destination, ctypes.string_at(source, size), size)

    def cuMemcpyDtoHAsync(self, destination, source, size, stream, *_):
        self._enqueue(stream, ctypes.memmove, destination, source, size)

    cuMemcpyDtoDAsync = cuMemcpyDtoHAsync

    def cuLaunchKernel(self, function, *arguments):
        *shape, stream, parameters, extra = arguments
        self._enqueue(stream, *self._launch(function, shape, parameters, extra))

    def cuGraphCreate(self, graph, *_):
        self.graphs[handle := next(self.handles)] = {}
        put(graph, handle)

    def cuGraphAddKernelNode(self, node, graph, earlier, count, launch, *_):
        """Nodes that wait for nothing might run at once, so each must follow the last."""
        assert (words(earlier, count) if count else []) == [*self.graphs[graph]][-1:]
        function, *shape, parameters, extra = struct.unpack("P7I2P", ctypes.string_at(launch, 56))
        put(node, handle := next(self.handles))
        self.graphs[graph][handle] = self._launch(function, shape, parameters, extra)

    def cuGraphInstantiateWithFlags(self, ready, graph, *_):
        self.graphs[handle := next(self.handles)] = dict(self.graphs[graph])
        put(ready, handle)

    def cuGraphLaunch(self, graph, stream, *_):
        for work in self.graphs[graph].values():
            self._enqueue(stream, *work)

    def cuGraphDestroy(self, graph, *_):
        del self.graphs[graph]

    cuGraphExecDestroy = cuGraphDestroy

    def _launch(self, function, shape, parameters, extra):
        """The arguments come one by one, or side by side in the buffer that `extra` lists."""
        blocks, *rest = (each % 2**32 for each in shape)
        assert rest == [1, 1, 128, 1, 1, 0] and blocks > 0 and bool(parameters) != bool(extra)
        name = self.kernels[function]
        count = len(self.gpu.kernel(name).parameters)
        if extra:
            pointers = words(words(extra, 2)[1], count)
        else:
            pointers = [words(each, 1)[0] for each in words(parameters, count)]
        memory = GlobalMemory([self._rest_of_allocation(each) for each in pointers])
        return self.gpu.launch, name, blocks, memory

    def cuStreamSynchronize(self, *_):
        while self.queue:
            function, *arguments = self.queue.pop(0)
            function(*arguments)
        return ILLEGAL_ADDRESS if self.is_faulty else 0

    cuCtxSynchronize = cuStreamSynchronize

    def succeed(self, *_):
        pass

    cuModuleUnload = cuStreamDestroy = cuCtxDetach = cuFuncSetBlockShape = succeed

    def _enqueue(self, stream, *work):
        assert stream == STREAM
        self.queue.append(work)

    def _rest_of_allocation(self, pointer):
        start = max(each for each in self.memory if each <= pointer)
        return self.memory[start][pointer - start :], pointer - start


def install(driver, folder, others=()):
    """Returns what must stay alive."""
    names = [name for name in dir(driver) if name.startswith(driver.PREFIX)]
    parameters = [f"a{index}" for index in range(ARGUMENTS)]
    listed, head = ", ".join(parameters), ", ".join(f"long {each}" for each in parameters)
    source = ["#include <string.h>", "int (*call)(int, long *);"]
    source += [
        f"int {name}{version}({head}) {{ return call({number}, (long[]){{{listed}}}); }}"
        for number, name in enumerate(names)
        for version in ("", "_v2")
    ]
    source += [
        f"int {name}() {{ return {NOT_SUPPORTED}; }}"
        for name in others
        if name.removesuffix("_v2") not in names
    ]
    source += [
        "int cuGetProcAddress_v2(char *name, void **found) { *found = 0;",
        *(f'if (!strcmp(name, "{name}")) *found = {name};' for name in names),
        "return 0; }",
    ]
    path = folder / driver.LIBRARY
    command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path, "-xc", "-"]
    subprocess.run(command, input="\n".join(source), text=True, check=True)

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_void_p)
    def call(number, arguments):
        needs_context = names[number].startswith(
            ("cuMe", "cuMod", "cuStream", "cuLaunch", "cuCtxS", "cuGraph")
        )
        driver.calls[names[number]] += 1
        if needs_context and driver.contexts[-1:] != [CONTEXT]:
            return INVALID_CONTEXT
        try:
            return getattr(driver, names[number])(*words(arguments, ARGUMENTS)) or 0
        except Exception:  # it cannot pass through C
            traceback.print_exc()
            return ILLEGAL_ADDRESS

    library = ctypes.CDLL(path)
    ctypes.c_void_p.in_dll(library, "call").value = ctypes.cast(call, ctypes.c_void_p).value
    return library, call


def device_array(array, **changes):
    interface = {"version": 3, "typestr": array.dtype.str, "shape": array.shape, "strides": None}
    data = {"data": (array.ctypes.data, False)}
    return SimpleNamespace(__cuda_array_interface__=interface | data | changes, shape=array.shape)


def check(driver, folder):
    random, b = np.random.default_rng(0), qnnc.Builder()
    weights = random.integers(-128, 128, (24, 80), np.int8)
    sums = b.dense(b.input("x", ("rows", 80), "uint8"), weights, input_zero_point=7)
    qnnc.compile(b.build(sums), "cuda-sm80").save(path := folder / "model.qnnc")

    driver.has_device = False
    with pytest.raises(qnnc.QnncError, match=r"no usable CUDA device.*emulate=True"):
        qnnc.load(path)
    driver.has_device, driver.capability = True, (7, 5)
    with pytest.raises(
        qnnc.QnncError, match=r"needs compute capability 8\.0, and the GPU has 7\.5"
    ):
        qnnc.load(path)
    driver.capability = 8, 6

    model = qnnc.load(path)
    assert driver.uploads == [model.artifact.weights.nbytes]

    def run(rows, wrap=lambda x: x):
        """Returns the sizes of the uploads."""
        x, driver.uploads = random.integers(0, 256, (rows, 80), np.uint8), []
        (actual,) = model.run({"x": wrap(x)})
        np.testing.assert_array_equal(actual, (x.astype(int) - 7) @ weights.T)
        return driver.uploads

    assert [run(3), run(70), run(3)] == [[240, 8], [5600, 8], [240, 8]]
    assert len(driver.memory) == 5  # the weights, the arena, the sizes, the input and the output
    assert [run(9, device_array), run(9, device_array)] == [[8], []]
    assert model.time_kernels({"x": np.zeros((3, 80), np.uint8)}, 2) > 0 and not driver.queue
    for changes, message in [
        ({"strides": (1, 9)}, "must be contiguous"),
        ({"typestr": "<f4"}, "must have dtype uint8, not float32"),
        ({"shape": (9, 81)}, "must have shape"),
    ]:
        with pytest.raises(qnnc.QnncError, match=message):
            run(9, lambda x, changes=changes: device_array(x, **changes))
    with pytest.raises(qnnc.QnncError, match="out of memory: it cannot allocate 1,600,000"):
        run(20000)
    run(4)
    driver.is_faulty = True
    with pytest.raises(qnnc.QnncError, match="CUDA failed"):
        run(4)


def check_steering(driver):
    """The host must wait for each number that it reads, and copy nothing that is empty."""
    driver.free_bytes = 2**28
    g = Graph()
    x = g.Concat(g.input("past", ["m"], np.int8), g.input("x", ["n"], np.int8), axis=0)
    model = qnnc.compile(g.model(g.Compress(x, g.Greater(x, np.int8(0)))), "cuda-sm80")
    for past, x, expected in [([], [3, -1, 5], [3, 5]), ([-2], [0], []), ([7], [1], [7, 1])]:
        assert model.run({"past": np.int8(past), "x": np.int8(x)})[0].tolist() == expected
    assert 0 not in driver.uploads


def check_repeated_runs(driver, has_graphs):
    """On threads that come and go, and drop the buffers that others made."""
    g = Graph()
    x = g.input("x", ["n", 40], np.float32)
    source = g.model(g.Softmax(g.Transpose(g.Softmax(x))))
    models, host = [qnnc.compile(source, "cuda-sm80")], qnnc.compile(source)
    assert len(models[0].general.plan.launches) > 1

    def run(rows):
        x = np.random.default_rng(driver.calls.total()).standard_normal((rows, 40), np.float32)
        before = driver.calls.copy()
        with ThreadPoolExecutor(1) as pool:
            np.testing.assert_array_equal(pool.submit(models[0].run, x).result(), host.run(x))
        calls = driver.calls - before
        return calls["cuGraphCreate"], calls["cuGraphLaunch"], bool(calls["cuLaunchKernel"])

    apart = 0, 0, True
    building, ready = ((1, 1, False), (0, 1, False)) if has_graphs else (apart, apart)
    assert [*map(run, (9, 9, 2, 9, 2, 30))] == [apart, building, apart, ready, building, apart]
    (dropping := threading.Thread(target=models.clear)).start()
    dropping.join()


def check_outputs_on_the_device(driver):
    g = Graph()
    model = qnnc.compile(g.model(g.Neg(g.input("x", ["n", 3], np.int32))), "cuda-sm80")
    x, driver.uploads = np.arange(6, dtype=np.int32).reshape(2, 3), []
    (once,) = model.run_on_device(x)
    assert not driver.queue and once.__dlpack_device__() == (2, 0)
    uploads, (twice,) = len(driver.uploads), model.run_on_device(once)
    assert len(driver.uploads) == uploads

    address, held = twice.__cuda_array_interface__["data"][0], len(driver.memory)
    capsule = twice.__dlpack__(stream=1, max_version=(1, 0))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    assert words(tensor, 2) == [address, 2]  # then the kind of memory, and device 0
    np.testing.assert_array_equal([once, twice], [-x, x])
    del twice
    assert len(driver.memory) == held
    del capsule
    assert len(driver.memory) == held - 1


def check_tuning(folder):
    b, source, log = qnnc.Builder(), folder / "dense.mlir", folder / "log.jsonl"
    sums = b.dense(b.input("x", (16, 16), "int8"), np.ones((8, 16), np.int8))
    source.write_text(str(b.build(sums)))
    with redirect_stdout(None):
        assert main(["tune", str(source), "--target", "cuda-sm80", "-o", str(log)]) == 0
    (times,) = read_log(str(log), "cuda-sm80").values()
    assert len(times) > 1 and min(times.values()) > 0


def needed_by_pycuda():
    """The real one loads only if every function that it might call is there."""
    (binary,) = Path(find_spec("pycuda").origin).parent.glob("_driver*.so")
    return {each.decode() for each in re.findall(rb"\0(cu[A-Z]\w+)(?=\0)", binary.read_bytes())}


if __name__ == "__main__":
    folder, library = Path(sys.argv[1]), sys.argv[2]
    driver = Driver()
    installed = install(driver, folder, needed_by_pycuda() if library == "real-pycuda" else ())
    if library != "cuda":
        sys.modules["cuda.bindings.driver"] = None
    if library == "pycuda":
        sys.modules["pycuda.driver"] = import_module("fake_pycuda")
    check(driver, folder)
    driver.is_faulty = False
    check_steering(driver)
    check_repeated_runs(driver, has_graphs=library == "cuda")
    check_outputs_on_the_device(driver)
    if library == "cuda":
        check_tuning(folder)
    gc.collect()
    assert not driver.memory and not driver.graphs and not any(driver.stacks.values())
    assert driver.calls["cuModuleUnload"] == driver.calls["cuStreamCreate"]
    assert not driver.calls["cuCtxDetach"]
    print(f"checked {library}")
