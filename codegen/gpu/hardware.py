"""What GPUs offer a kernel, one record each. No pass names a vendor."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from qnnc.codegen.instructions import DotProduct, Takes

BLOCK_THREADS = 128
"""Every kernel runs in blocks of this many threads."""
WARP_THREADS = 32
WIDEST_ACCESS = 16
"""The bytes that one thread can load or store at once, from an address that is a multiple."""
CHUNK_WORDS = WIDEST_ACCESS // 4
SECTOR_BYTES = 32
"""Global memory moves in aligned pieces of this size."""
SHARED_BYTES = 48 * 1024
"""What a block may declare on any CUDA or ROCm device."""

GLOBAL_SPACE, SHARED_SPACE = 1, 3


@dataclass(frozen=True)
class Platform:
    """How a vendor spells a kernel in LLVM IR."""

    name: str
    triple: str
    calling_convention: str = ""
    kernel_attributes: str = ""
    block_id: str = ""
    thread_id: str = ""
    barrier: str = ""
    barrier_orders_memory: bool = True
    """Otherwise it needs a fence on either side."""
    private_space: int = 0


CUDA = Platform(
    "cuda",
    "nvptx64-nvidia-cuda",
    "ptx_kernel",
    f'"nvvm.reqntid"="{BLOCK_THREADS}" "nvvm.minctasm"="1"',
    "llvm.nvvm.read.ptx.sreg.ctaid.x",
    "llvm.nvvm.read.ptx.sreg.tid.x",
    "llvm.nvvm.barrier.cta.sync.aligned.all",
)
ROCM = Platform(
    "rocm",
    "amdgcn-amd-amdhsa",
    "amdgpu_kernel",
    f'"amdgpu-flat-work-group-size"="{BLOCK_THREADS},{BLOCK_THREADS}"',
    "llvm.amdgcn.workgroup.id.x",
    "llvm.amdgcn.workitem.id.x",
    "llvm.amdgcn.s.barrier",
    barrier_orders_memory=False,
    private_space=5,
)
VULKAN = Platform("vulkan", "wgsl-unknown-vulkan")
"""It never reaches LLVM: WGSL is printed from the loops stage."""

LOAD_MATRICES = "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.b16"
COMMIT_COPIES = "llvm.nvvm.cp.async.commit.group"
AWAIT_COPIES = "llvm.nvvm.cp.async.wait.group"
COPY_ASYNC = {
    4: "llvm.nvvm.cp.async.ca.shared.global.4.s",
    8: "llvm.nvvm.cp.async.ca.shared.global.8.s",
    16: "llvm.nvvm.cp.async.cg.shared.global.16.s",
}
"""By the bytes that it writes. Only the widest can pass L1 by."""

_SIGNS = list(product([("s", np.int8), ("u", np.uint8)], repeat=2))

DP4A = tuple(
    DotProduct(f"dp4a.{a}8.{b}8", 1, 4, lhs, rhs, f"llvm.nvvm.idp4a.{a}.{b}", Takes.LHS_RHS_SUMS)
    for (a, lhs), (b, rhs) in _SIGNS
)
SDOT4 = DotProduct("v_dot4_i32_i8", 1, 4, np.int8, np.int8, "llvm.amdgcn.sdot4", Takes.LHS_RHS_SUMS)
DOT4_PACKED = DotProduct("dot4I8Packed", 1, 4, np.int8, np.int8, None, Takes.LHS_RHS)


def tensor_core(rows: int, depth: int) -> tuple[DotProduct, ...]:
    """`mma.sync`, whose operands and sums are spread over the threads of a warp."""
    shape = f"m{rows}n8k{depth}"
    return tuple(
        DotProduct(
            f"mma.{shape}.{a}8.{b}8",
            8,
            depth,
            lhs,
            rhs,
            f"llvm.nvvm.mma.{shape}.row.col.{a}8" + f".{b}8" * (a != b),
            Takes.LHS_RHS_SUMS,
            rows=rows,
        )
        for (a, lhs), (b, rhs) in _SIGNS
    )


def is_warp_wide(instruction: DotProduct) -> bool:
    return instruction.rows > 1


def words_of(instruction: DotProduct) -> tuple[int, int, int]:
    """How many 32-bit words of the sums, of the lhs and of the rhs each thread holds."""
    threads = WARP_THREADS if is_warp_wide(instruction) else 1
    rows, columns, words = instruction.rows, instruction.lanes, instruction.depth // 4
    return rows * columns // threads, rows * words // threads, columns * words // threads
