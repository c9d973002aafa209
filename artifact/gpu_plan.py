"""A GPU model's code and its launches, as the object section of a `.qnnc` file holds them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from qnnc.artifact.sizes import evaluate, parse_size
from qnnc.errors import InputError

KERNEL_HEADING = "// kernel "
"""In WGSL, this and a name start each kernel's shader."""
GRID_WIDTH = 32768
"""Vulkan's grids may be only so wide, so the blocks continue on further rows."""

_LARGEST_VIEW = 2**31 - 1  # kernels index with 32 bits


def platform_of(target: str) -> str:
    """`cuda`, `rocm` or `vulkan`, from the name of a GPU target."""
    return target.partition("-")[0]


class View(NamedTuple):
    """A kernel's argument, in bytes. The plan's buffers are numbered in this order: the sizes if
    there are any, the arena, the weights, the inputs and the outputs.
    """

    buffer: int
    offset: int
    size: int


class Launch(NamedTuple):
    kernel: str
    blocks: int
    views: tuple[View, ...]

    def with_sizes(self, values: Mapping[str, int]) -> "Launch":
        views = tuple(View(*(evaluate(each, values) for each in view)) for view in self.views)
        if (size := max(view.size for view in views)) > _LARGEST_VIEW:
            raise InputError(f"a tensor on a GPU must be under 2 GiB, and one has {size} bytes")
        return Launch(self.kernel, evaluate(self.blocks, values), views)


@dataclass(frozen=True)
class Plan:
    threads: int
    """In each block."""
    launches: tuple[Launch, ...]
    code: bytes
    """PTX, a code object or WGSL."""

    def to_bytes(self) -> bytes:
        """A line of JSON, in which a symbolic size is a formula, and then the code."""
        header = {"threads": self.threads, "launches": self.launches}
        return json.dumps(header, default=str).encode() + b"\n" + self.code

    @staticmethod
    def from_bytes(data: bytes) -> "Plan":
        line, _, code = data.partition(b"\n")
        header = json.loads(line)
        launches = tuple(
            Launch(kernel, _size(blocks), tuple(View(*map(_size, view)) for view in views))
            for kernel, blocks, views in header["launches"]
        )
        return Plan(header["threads"], launches, code)


def _size(spelt: int | str) -> int:
    return parse_size(spelt) if isinstance(spelt, str) else spelt
