"""A GPU model's code and its steps, as the object section of a `.qnnc` file holds them.

The steps of most models are all launches. A steered one (see steering.py) has others between them,
which the host takes.
"""

import json
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from typing import Any, NamedTuple

from qnnc.artifact.sizes import evaluate, parse_size
from qnnc.errors import InputError

KERNEL_HEADING = "// kernel "
"""In WGSL, this and a name start each kernel's shader."""
IR_SECTION = ".qnnc.ir"
"""In a ROCm code object: the kernels' LLVM IR, compressed by zlib, which can be emulated."""
GRID_WIDTH = 32768
"""Vulkan's grids may be only so wide, so the blocks continue on further rows."""
PREDICATES = {"eq": operator.eq, "ne": operator.ne, "slt": operator.lt, "sle": operator.le}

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

    def with_sizes(self, values: Mapping[str, int]) -> "View":
        return View(*(evaluate(each, values) for each in self))


class Launch(NamedTuple):
    kernel: str
    blocks: int
    views: tuple[View, ...]

    def with_sizes(self, values: Mapping[str, int]) -> "Launch":
        views = tuple(view.with_sizes(values) for view in self.views)
        if (size := max(view.size for view in views)) > _LARGEST_VIEW:
            raise InputError(f"a tensor on a GPU must be under 2 GiB, and one has {size} bytes")
        return Launch(self.kernel, evaluate(self.blocks, values), views)


Number = int | View
"""A size, or the one signed integer that a view holds."""


class Comparison(NamedTuple):
    lhs: Number
    predicate: str
    rhs: Number


Test = tuple[Comparison, ...]
"""It holds if they all do."""


@dataclass(frozen=True)
class Store:
    """Sets slots of the vector of sizes. All the numbers are computed before any is stored."""

    numbers: Mapping[str, Number]


@dataclass(frozen=True)
class Check:
    """Ends the run with that fault unless the test holds."""

    test: Test
    fault: int


@dataclass(frozen=True)
class If:
    test: Test
    then: "Steps"
    otherwise: "Steps"


@dataclass(frozen=True)
class While:
    test: Test
    body: "Steps"


Step = Launch | Store | Check | If | While
Steps = tuple[Step, ...]


@dataclass(frozen=True)
class Plan:
    threads: int
    """In each block."""
    steps: Steps
    code: bytes
    """PTX, a code object or WGSL."""

    @property
    def launches(self) -> list[Launch]:
        """Those in branches and loops too."""
        return list(_launches_in(self.steps))

    def to_bytes(self) -> bytes:
        """A line of JSON, and then the code."""
        header = {"threads": self.threads, "launches": self.steps}
        return json.dumps(header, default=_spelt).encode() + b"\n" + self.code

    @staticmethod
    def from_bytes(data: bytes) -> "Plan":
        line, _, code = data.partition(b"\n")
        header = json.loads(line)
        return Plan(header["threads"], _steps(header["launches"]), code)


def _launches_in(steps: Steps) -> Iterator[Launch]:
    for step in steps:
        match step:
            case Launch():
                yield step
            case If():
                yield from _launches_in(step.then + step.otherwise)
            case While():
                yield from _launches_in(step.body)


def _spelt(value: Any) -> Any:
    """A symbolic size is a formula, and a step other than a launch an object of its fields."""
    return vars(value) if is_dataclass(value) else str(value)


def _steps(spelt: Sequence[Any]) -> Steps:
    return tuple(map(_step, spelt))


def _step(spelt: Any) -> Step:
    match spelt:
        case {"numbers": numbers}:
            return Store({slot: _number(each) for slot, each in numbers.items()})
        case {"test": test, "fault": fault}:
            return Check(_test(test), fault)
        case {"test": test, "then": then, "otherwise": otherwise}:
            return If(_test(test), _steps(then), _steps(otherwise))
        case {"test": test, "body": body}:
            return While(_test(test), _steps(body))
    kernel, blocks, views = spelt
    return Launch(kernel, _size(blocks), tuple(map(_view, views)))


def _test(spelt: Sequence[Any]) -> Test:
    return tuple(Comparison(_number(lhs), predicate, _number(rhs)) for lhs, predicate, rhs in spelt)


def _number(spelt: Any) -> Number:
    return _view(spelt) if isinstance(spelt, list) else _size(spelt)


def _view(spelt: Sequence[int | str]) -> View:
    return View(*map(_size, spelt))


def _size(spelt: int | str) -> int:
    return parse_size(spelt) if isinstance(spelt, str) else spelt
