"""What the nodes of one graph or subgraph know about sizes."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count

from qnnc.artifact.sizes import OR_0, Size, symbol, symbols_of


class StartsEmpty(Exception):
    """An input's size that the graph adds to, as to a cache. It is imported again, as maybe 0."""

    def __init__(self, name: str) -> None:
        self.name = name


@dataclass(frozen=True)
class Scope:
    given: set[str] = field(default_factory=set)
    """The symbols of the model's inputs."""
    assumptions: list[int] | None = field(default_factory=list)
    """Sizes that a whole run takes not to be negative. A subgraph has none: it may never run."""
    decided: dict[Hashable, int] = field(default_factory=dict)
    """The sizes that have been decided so far, by what they were decided from."""
    _numbers: Iterator[int] = field(default_factory=count)

    def nested(self) -> "Scope":
        return replace(self, assumptions=None, decided=dict(self.decided))

    def new_symbol(self, stem: str) -> Size:
        names = (f"{stem}_{number}" for number in self._numbers)
        taken = {each.removesuffix(OR_0) for each in self.given}
        return symbol(next(name for name in names if name not in taken) + OR_0)

    def decides(self, *sizes: int) -> bool:
        """Whether the run itself decides any of them, rather than the shapes of its inputs."""
        return not symbols_of(*sizes) <= self.given
