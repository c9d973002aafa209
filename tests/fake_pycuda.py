"""What qnnc uses of `pycuda.driver`, with pycuda's signatures, over the fake driver's library.

pycuda itself builds only with the CUDA toolkit. `make test-pycuda` takes conda-forge's.
"""

import ctypes

import numpy as np

_library = ctypes.CDLL("libcuda.so.1")


class Error(Exception):
    pass


class MemoryError(Error):
    pass


def _call(name, *arguments):
    if status := getattr(_library, name)(*map(ctypes.c_uint64, arguments)):
        raise (MemoryError if status == 2 else Error)(f"{name} failed: {status}")


def _result(name, *arguments):
    result = ctypes.c_uint64()
    _call(name, ctypes.addressof(result), *arguments)
    return result.value


def _address(data):
    return np.frombuffer(data, np.uint8).ctypes.data


def init():
    _call("cuInit", 0)


class Device:
    def __init__(self, ordinal):
        self.handle = _result("cuDeviceGet", ordinal)

    def compute_capability(self):
        return tuple(_result("cuDeviceGetAttribute", each, self.handle) for each in (75, 76))

    def retain_primary_context(self):
        return Context(_result("cuDevicePrimaryCtxRetain", self.handle))


class Context:
    def __init__(self, handle):
        self.handle = handle

    def push(self):
        _call("cuCtxPushCurrent", self.handle)

    @staticmethod
    def pop():
        _result("cuCtxPopCurrent")

    @staticmethod
    def synchronize():
        _call("cuCtxSynchronize")


class Stream:
    def __init__(self):
        self.handle = _result("cuStreamCreate", 0)

    def synchronize(self):
        _call("cuStreamSynchronize", self.handle)


class Function:
    def __init__(self, handle):
        self.handle = handle

    def prepare(self, arg_types):
        self.arg_format = arg_types
        return self

    def prepared_async_call(self, grid, block, stream, *args):
        assert self.arg_format == "P" * len(args)
        values = np.array(args, np.uint64)
        pointers = values.ctypes.data + 8 * np.arange(len(args), dtype=np.uint64)
        _call("cuLaunchKernel", self.handle, *grid, *block, 0, stream.handle, _address(pointers), 0)


class Module:
    def __init__(self, buffer):
        self.handle = _result("cuModuleLoadData", _address(buffer))

    def __del__(self):
        _call("cuModuleUnload", self.handle)

    def get_function(self, name):
        spelt = name.encode() + b"\0"
        return Function(_result("cuModuleGetFunction", self.handle, _address(spelt)))


class DeviceAllocation:
    def __init__(self, size):
        self.address = _result("cuMemAlloc", size)

    def __int__(self):
        return self.address

    def free(self):
        _call("cuMemFree", self.address)


module_from_buffer, mem_alloc = Module, DeviceAllocation


def memcpy_htod_async(dest, src, stream):
    _call("cuMemcpyHtoDAsync", dest, _address(src), src.nbytes, stream.handle)


def memcpy_dtoh_async(dest, src, stream):
    _call("cuMemcpyDtoHAsync", _address(dest), src, dest.nbytes, stream.handle)


def memcpy_dtod_async(dest, src, size, stream):
    _call("cuMemcpyDtoDAsync", dest, src, size, stream.handle)
