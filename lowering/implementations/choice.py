"""The attributes of a reduction that say how it is computed. None of them changes its result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from xdsl.dialects.builtin import (
    DenseArrayBase,
    DictionaryAttr,
    IntegerAttr,
    StringAttr,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.instructions import DotProduct
from qnnc.codegen.targets import Target
from qnnc.dialects.kernel.completions import BY_ELEMENT, BY_VECTOR
from qnnc.dialects.tensors import integers
from qnnc.lowering.ir.nest import Nest

IMPLEMENTATION = "implementation"
WHEN_SMALL = "when_small"
LOOPS = "loops"
_TILE_SIDES = range(1, 1025)  # a tile is unrolled, so a huge one would never finish compiling


class Tile(NamedTuple):
    rows: int
    columns: int


class _Kind(NamedTuple):
    description: str
    read: Callable[[Attribute], Any]
    """None if the attribute is not of this kind."""
    write: Callable[[Any], Attribute]


def _text(attribute: Attribute) -> str | None:
    return attribute.data if isinstance(attribute, StringAttr) else None


def _count(attribute: Attribute) -> int | None:
    is_count = isinstance(attribute, IntegerAttr) and attribute.value.data >= 1
    return attribute.value.data if is_count else None  # pyright: ignore[reportAttributeAccessIssue]


def _tile(attribute: Attribute) -> Tile | None:
    sides = attribute.get_values() if isinstance(attribute, DenseArrayBase) else ()
    is_tile = len(sides) == 2 and all(
        isinstance(side, int) and side in _TILE_SIDES for side in sides
    )
    return Tile(*map(int, sides)) if is_tile else None


def _way(attribute: Attribute) -> str | None:
    return way if (way := _text(attribute)) in (BY_ELEMENT, BY_VECTOR) else None


_NAME = _Kind("a string", _text, StringAttr)
_COUNT = _Kind("a positive integer", _count, lambda count: IntegerAttr(count, i64))
_KINDS = {
    IMPLEMENTATION: _NAME,
    "instruction": _NAME,
    "tile": _Kind(f"an array of two integers from 1 to {_TILE_SIDES[-1]}", _tile, integers),
    "joined": _COUNT,
    "outliers": _Kind(f'"{BY_ELEMENT}" or "{BY_VECTOR}"', _way, StringAttr),
    "splits": _COUNT,
    "packed": _Kind("a flag", lambda each: each == UnitAttr() or None, lambda _: UnitAttr()),
}


@dataclass(frozen=True)
class Choice:
    """Each field is an attribute of the `linalg.generic`, unless it is None."""

    implementation: str = LOOPS
    instruction: str | None = None
    tile: Tile | None = None
    """The sums that stay in registers: a thread's on a CPU, and a block's on a GPU."""
    joined: int | None = None
    """How many words' products are summed in 16 bits before they are widened."""
    outliers: str | None = None
    """How the weights that 16-bit sums cannot take are added."""
    splits: int | None = None
    """How many of a GPU's blocks share the reduction of one tile."""
    packed: bool | None = None
    """Whether the operands are arranged for the implementation."""

    @staticmethod
    def of(nest: Nest) -> "Choice":
        return Choice.read(nest.attributes)

    @staticmethod
    def read(attributes: Mapping[str, Attribute]) -> "Choice":
        """Plain loops need no more than their name, so relabelling any nest as those is enough."""
        fields: dict[str, Any] = {}
        for key in _KINDS.keys() & attributes.keys():
            if (value := _KINDS[key].read(attribute := attributes[key])) is None:
                raise PassFailedException(
                    f"{key} must be {_KINDS[key].description}, not {attribute}"
                )
            fields[key] = value
        return Choice(**fields) if fields.get(IMPLEMENTATION, LOOPS) != LOOPS else Choice()

    @property
    def attributes(self) -> Mapping[str, Attribute]:
        return _attributes(self)

    def on(self, nest: Nest) -> dict[str, Attribute]:
        """The nest's attributes, with this in place of its choice."""
        others = {key: each for key, each in nest.attributes.items() if key not in _KINDS}
        return {**others, **self.attributes}

    def instruction_on(self, target: Target) -> DotProduct:
        if self.instruction is None:
            raise PassFailedException(f"{self.implementation} needs an instruction")
        return target.find_instruction(self.instruction)

    def __str__(self) -> str:
        """As a tuning log spells it."""
        fields = sorted((key, value) for key, value in vars(self).items() if value is not None)
        spelt = {key: "{}x{}".format(*value) if key == "tile" else value for key, value in fields}
        return " ".join(f"{key}={value}" for key, value in spelt.items())


class WhenSmall(NamedTuple):
    """Another choice, for the runs in which the reduction has fewer results than `below`."""

    choice: Choice
    below: int

    @staticmethod
    def of(attribute: Attribute) -> "WhenSmall":
        fields = attribute.data if isinstance(attribute, DictionaryAttr) else {}
        if (below := _count(fields.get("below", attribute))) is None or not fields:
            raise PassFailedException(f"{WHEN_SMALL} must hold a choice, and a positive `below`")
        return WhenSmall(Choice.read(fields), below)

    @property
    def attribute(self) -> Attribute:
        return DictionaryAttr({**self.choice.attributes, "below": _COUNT.write(self.below)})


@lru_cache(maxsize=1024)
def _attributes(choice: Choice) -> dict[str, Attribute]:
    return {key: _KINDS[key].write(each) for key, each in vars(choice).items() if each is not None}
