"""A HIP runtime whose GPU is the emulator, for the real hip-python: `python fake_hip.py FOLDER`."""

import ctypes
import gc
import sys
from pathlib import Path

import fake_cuda
import numpy as np
import pytest
from fake_cuda import MODULE, device_array, put, words
from hip import hip

import qnnc
from qnnc.runtime.emulation.amdgpu import EmulatedAmdGpu


def place_of_the_chips_name():
    properties = hip.hipDeviceProp_t()
    for place in range(0, properties.c_sizeof(), 4):
        ctypes.memset(int(properties), 0, properties.c_sizeof())
        put(int(properties) + place, 1, ctypes.c_uint8)
        if properties.gcnArchName:
            return place


class Runtime(fake_cuda.Driver):
    LIBRARY, PREFIX = "libamdhip64.so", "hip"
    chip, plan = b"gfx90a:sramecc+:xnack-", None

    hipInit, hipMalloc = fake_cuda.Driver.cuInit, fake_cuda.Driver.cuMemAlloc
    hipFree, hipStreamCreate = fake_cuda.Driver.cuMemFree, fake_cuda.Driver.cuStreamCreate
    hipGetDevice = fake_cuda.Driver.cuDeviceGet
    hipModuleGetFunction = fake_cuda.Driver.cuModuleGetFunction
    hipMemcpyHtoDAsync = fake_cuda.Driver.cuMemcpyHtoDAsync
    hipMemcpyDtoHAsync = hipMemcpyDtoDAsync = fake_cuda.Driver.cuMemcpyDtoHAsync
    hipStreamSynchronize = hipDeviceSynchronize = fake_cuda.Driver.cuStreamSynchronize
    hipSetDevice = hipModuleUnload = hipStreamDestroy = fake_cuda.Driver.succeed

    def hipGetDevicePropertiesR0600(self, properties, *_):
        ctypes.memmove(properties + place_of_the_chips_name(), self.chip, len(self.chip) + 1)

    def hipModuleLoadData(self, module, image, *_):
        assert ctypes.string_at(image, len(self.plan.code)) == self.plan.code
        self.gpu = EmulatedAmdGpu(self.plan)
        put(module, MODULE)

    def hipModuleLaunchKernel(self, function, *arguments):
        *shape, stream, parameters, extra = arguments
        blocks, *rest = (each % 2**32 for each in shape)
        assert (rest, parameters) == ([1, 1, 128, 1, 1, 0], 0)
        name, (_, buffer, _, size) = self.kernels[function], words(extra, 4)
        assert words(size, 1) == [8 * self.gpu.parameters[name]]
        addresses = words(buffer, self.gpu.parameters[name])
        self._enqueue(stream, self.gpu.launch, name, blocks, addresses)


def check(runtime, path):
    random, b = np.random.default_rng(0), qnnc.Builder()
    weights = random.integers(-128, 128, (24, 80), np.int8)
    sums = b.dense(b.input("x", ("rows", 80), "uint8"), weights, input_zero_point=7)
    qnnc.compile(b.build(sums), "rocm-gfx906").save(path)
    runtime.plan = qnnc.load(path, emulate=True).plan
    with pytest.raises(qnnc.QnncError, match=r"the GPU is a gfx90a; .*emulate=True"):
        qnnc.load(path)

    runtime.chip = b"gfx906"
    model = qnnc.load(path)
    for rows, wrap in (3, np.asarray), (70, np.asarray), (9, device_array):
        x = random.integers(0, 256, (rows, 80), np.uint8)
        np.testing.assert_array_equal(*model.run({"x": wrap(x)}), (x.astype(int) - 7) @ weights.T)
    with pytest.raises(qnnc.QnncError, match="out of memory: it cannot allocate 1,600,000"):
        model.run(np.zeros((20000, 80), np.uint8))
    runtime.is_faulty = True
    with pytest.raises(qnnc.QnncError, match="HIP failed"):
        model.run(x)


if __name__ == "__main__":
    folder, runtime = Path(sys.argv[1]), Runtime()
    installed = fake_cuda.install(runtime, folder)
    check(runtime, folder / "model.qnnc")
    gc.collect()
    assert not runtime.memory and runtime.calls["hipModuleUnload"] == 1
    print("checked hip")
