"""Models whose plan branches, loops or decides sizes as it runs.

Such a plan writes to its vector of sizes, which is laid out as

    | the inputs' symbols | the decided sizes | the room for each | fault | stray index | stop |

The arena and the outputs are as large as the rooms need. The plan checks each size that it decides.
Where a check fails, it leaves that check's number in `fault`, and returns. After `NEEDS_ROOM` the
caller raises the rooms that are too small, and runs it again. A `stop` other than 0 ends any loop.

A cache is an input that the plan appends tokens to, and is tied to the output that it then becomes.
In both, each head takes as many rows as their pitch: the larger of their length and `CAPACITY`.
Those are among the decided sizes, but the caller sets the capacity. At 0, the tensors are plain.
With more, the two are one buffer, and the plan writes only the new tokens. Where a pitch would be
larger, or a branch does not append, it first fails the check `NOT_IN_PLACE`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from qnnc.artifact.limits import MAX_ARENA_BYTES
from qnnc.artifact.sizes import MAX_SIZE, evaluate, parse_size

FAULT, STRAY, STOP = "qnnc.fault", "qnnc.stray", "qnnc.stop"
"""The names of the last slots."""
NEEDS_ROOM, STOPPED, FIRST_CHECK = 1, 2, 3
"""Faults. 0 is success, and the model's own checks are numbered from `FIRST_CHECK` on."""
CAPACITY, PITCH = "qnnc.capacity", "qnnc.pitch_"
"""The name of a size, and how those of others start."""
NOT_IN_PLACE = ("the caches cannot grow in place",)
TOKENS = 2
"""The axis along which a cache grows."""
SPARE_BYTES = 2**26
"""Room for the most that each size can be saves second tries, and is taken if it costs no more."""
TOO_LARGE = (
    f"the run would pass the limit of {MAX_SIZE:,} elements in a tensor, or of "
    f"{MAX_ARENA_BYTES // 2**30} GiB in all"
)


class Decided(NamedTuple):
    name: str
    at_most: str = ""
    """A formula of the symbols before it, if one is known."""


Message = tuple[str, ...]
"""Text and formulas in turn."""


@dataclass(frozen=True)
class Steering:
    sizes: tuple[Decided, ...]
    checks: tuple[Message, ...]
    """What to say when each fails."""
    may_not_end: bool
    """Whether one of its loops may go on for longer than the sizes of the tensors suggest."""
    tied: tuple[tuple[int, int], ...] = ()
    """The input and the output of each cache."""

    def slots(self, symbols: Sequence[str]) -> list[str]:
        """The name of each element of the vector."""
        decided = [each.name for each in self.sizes]
        return [*symbols, *decided, *map(room_for, decided), FAULT, STRAY, STOP]

    def complaint(self, fault: int, values: Mapping[str, int]) -> str:
        return filled_in(self.checks[fault - FIRST_CHECK], values)


def room_for(name: str) -> str:
    return f"qnnc.room_for.{name}"


def filled_in(message: Message, values: Mapping[str, int]) -> str:
    return "".join(
        str(evaluate(parse_size(part), values)) if position % 2 else part
        for position, part in enumerate(message)
    )
