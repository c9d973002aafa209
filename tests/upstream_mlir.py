"""Upstream MLIR's verdict on IR text, and what it computes from it."""

import re
import subprocess
from pathlib import Path

import numpy as np
from runnable import unavailable
from xdsl.dialects.builtin import MemRefType

from qnnc.artifact.steering import room_for
from qnnc.dialects.tensors import dtype_of, shape_of, tensor_type
from qnnc.frontend.text import to_text
from qnnc.runtime.system_tools import find_program

_TO_LLVM = (
    "--one-shot-bufferize=bufferize-function-boundaries "
    "function-boundary-type-conversion=identity-layout-map allow-return-allocs-from-loops",
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
)
_ROOM = 1024
"""For each size that a run decides."""


def _run(name, arguments, text):
    if (program := find_program(name)) is None:
        unavailable(f"{name} is not installed; it is in Debian's package mlir-22-tools")
    result = subprocess.run([program, *arguments], input=text, capture_output=True)
    complaint = "\n".join(line[:300] for line in result.stderr.decode().splitlines()[:20])
    assert result.returncode == 0, f"{name} refuses the text:\n{complaint}"
    return result.stdout


def assert_upstream_verifies(*texts):
    _run("mlir-opt-22", ["--split-input-file"], "\n// -----\n".join(texts).encode())


def run_upstream(program, inputs, like):
    """The outputs of a module at the linalg stage, which must be shaped as those in `like`."""
    arrays = [inputs[name] for name in program.input_names]
    if program.slots:
        declared = [str(size) for type in program.signature.inputs for size in shape_of(type)]
        sizes = dict(zip(declared, (size for x in arrays for size in x.shape), strict=True))
        sizes |= {room_for(name): _ROOM for name in program.slots}
        arrays.insert(0, np.int64([sizes.get(name, 0) for name in program.slots]))
    text = to_text(program.module).removesuffix("}\n") + _caller(program.main, arrays, like) + "}"
    # Upstream's bufferization loses the encodings that name symbolic sizes, in some places only.
    lowered = _run("mlir-opt-22", _TO_LLVM, re.sub(r', \["[^]]*"\]>', ">", text).encode())
    root = Path(find_program("mlir-opt-22")).resolve().parent.parent
    support = next(root.glob("lib/libmlir_c_runner_utils.so*"))  # for copies of strided buffers
    options = "-e", "caller", "--entry-point-result=void", f"--shared-libs={support}"
    data = _run("mlir-runner-22", options, lowered)
    ends = np.cumsum([each.nbytes for each in like])
    assert len(data) == ends[-1]
    parts = np.split(np.frombuffer(data, np.uint8), ends[:-1])
    return [part.view(x.dtype).reshape(x.shape) for part, x in zip(parts, like, strict=True)]


def _caller(main, arrays, outputs):
    """A function that calls the model on constants, and writes its outputs' bytes."""
    lines = ["llvm.func @write(i32, !llvm.ptr, i64) -> i64", "func.func @caller() {"]
    for n, (array, type) in enumerate(zip(arrays, main.function_type.inputs, strict=True)):
        fixed = tensor_type(array.shape, dtype_of(type))
        contents = f'"0x{array.tobytes().hex()}"' if array.size else ""
        lines.append(f"%c{n} = arith.constant dense<{contents}> : {fixed}")
        if isinstance(type, MemRefType):  # a steered model writes to its sizes
            lines.append(f"%x{n} = memref.alloc() : {type}")
            lines.append(
                f"bufferization.materialize_in_destination %c{n} in writable %x{n} "
                f": ({fixed}, {type}) -> ()"
            )
        else:
            lines.append(f"%x{n} = tensor.cast %c{n} : {fixed} to {type}")
    arguments, types = ", ".join(f"%x{n}" for n in range(len(arrays))), main.function_type.outputs
    lines.append(f"%y:{len(types)} = func.call @main({arguments}) : {main.function_type}")
    lines.append("%stdout = arith.constant 1 : i32")
    for n, (array, type) in enumerate(zip(outputs, types, strict=False)):
        buffer = str(type).replace("tensor", "memref")
        lines += [
            f"%b{n} = bufferization.to_buffer %y#{n} : {type} to {buffer}",
            f"%i{n} = memref.extract_aligned_pointer_as_index %b{n} : {buffer} -> index",
            f"%a{n} = arith.index_cast %i{n} : index to i64",
            f"%p{n} = llvm.inttoptr %a{n} : i64 to !llvm.ptr",
            f"%n{n} = arith.constant {array.nbytes} : i64",
            f"llvm.call @write(%stdout, %p{n}, %n{n}) : (i32, !llvm.ptr, i64) -> i64",
        ]
    return "\n".join([*lines, "return }\n"])
