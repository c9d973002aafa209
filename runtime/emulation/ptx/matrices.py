"""The instructions that a warp runs as one: `ldmatrix` and `mma`."""

import numpy as np

from qnnc.runtime.emulation.ptx.memory import Array
from qnnc.runtime.emulation.ptx.syntax import Instruction, elements
from qnnc.runtime.emulation.ptx.threads import TYPES, WARP, Threads

MMA_SHAPES = {"m8n8k16": (8, 16), "m16n8k16": (16, 16), "m16n8k32": (16, 32)}
"""The rows and the depth. All have 8 columns."""


def load_matrices(instruction: Instruction, threads: Threads) -> None:
    """Lanes 8i to 8i + 7 give the rows of matrix i. Four lanes in turn get the words of a row."""
    threads.require_whole_warps()
    registers = elements(instruction.operands[0])
    gives_row = threads.numbers % WARP < 8 * len(registers)
    addresses = threads.address(instruction.operands[1])[gives_row]
    rows = threads.grid.shared_memory.load(threads.numbers[gives_row], addresses, 16, by_warp=True)
    matrices = rows.view(np.uint32).reshape(-1, len(registers), WARP)
    for index, register in enumerate(registers):
        threads.write(register, matrices[:, index].ravel())


def multiply_matrices(instruction: Instruction, threads: Threads) -> None:
    """The fragments are those of the manual's "Matrix Fragments for mma" on 8-bit integers.

    With `group = lane / 4` and `t = lane % 4`, and h the rows / 8, register r holds
        of A: row `group + 8 * (r % h)`, and the four k from `4 * t + 16 * (r / h)`
        of B: column `group`, and the four k from `4 * t + 16 * r`
        of C and D: row `group + 8 * (r / 2)`, and column `2 * t + r % 2`
    """
    threads.require_whole_warps()
    _, _, shape, _, _, _, a_type, b_type, _ = instruction.modifiers
    (rows, depth), warps = MMA_SHAPES[shape], len(threads.numbers) // WARP
    d, a, b, c = map(elements, instruction.operands)

    def matrix(registers: list[str], type: str, height: int) -> Array:
        words = np.stack([threads.read(each, TYPES["b32"]) for each in registers])
        parts = words.view(TYPES[type]).reshape(depth // 16, height // 8, warps, 8, 16)
        # No sum of 32 products of bytes needs more than the 24 bits of a float32.
        ordered = parts.transpose(2, 1, 3, 0, 4).astype(np.float32, order="C")
        return ordered.reshape(warps, height, depth)

    products = (matrix(a, a_type, rows) @ matrix(b, b_type, 8).transpose(0, 2, 1)).astype(np.int32)
    fragments = products.reshape(warps, rows // 8, WARP, 2)
    sums = [
        threads.read(register, TYPES["s32"]) + fragments[:, index // 2, :, index % 2].ravel()
        for index, register in enumerate(c)
    ]
    for register, values in zip(d, sums, strict=True):
        threads.write(register, values)
