"""What the nodes of one graph or subgraph know about sizes."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count

from xdsl.ir import SSAValue

from qnnc.artifact.sizes import OR_0, Size, symbol, symbols_of
from qnnc.frontend.emit.lazy_constants import symbols_behind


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
    sources: dict[str, SSAValue] = field(default_factory=dict)
    """The scalar that decides each symbol, or that chooses its branch."""
    often_1: set[int] = field(default_factory=set)
    """Decided sizes that the graph itself gives the value 1, and so the first to be stretched."""
    steps: tuple[Size, ...] = ()
    """The indices of the loops around it, the outermost first."""
    _numbers: Iterator[int] = field(default_factory=count)
    _made: list[str] = field(default_factory=list)

    def nested(self, *steps: Size) -> "Scope":
        return replace(self, assumptions=None, decided=dict(self.decided), steps=self.steps + steps)

    def new_symbol(self, stem: str) -> Size:
        names = (f"{stem}_{number}" for number in self._numbers)
        taken = {each.removesuffix(OR_0) for each in self.given}
        self._made.append(next(name for name in names if name not in taken) + OR_0)
        return symbol(self._made[-1])

    def varies(self, *sizes: int) -> bool:
        """Whether any of them may change from one step of the innermost loop to the next."""
        start = self._made.index(str(self.steps[-1])) if self.steps else len(self._made)
        return not symbols_of(*sizes).isdisjoint(self._made[start:])

    def decides(self, *sizes: int) -> bool:
        """Whether the run itself decides any of them, rather than the shapes of its inputs."""
        return not symbols_of(*sizes) <= self.given

    def with_origins(self, symbols: Iterable[str]) -> frozenset[str]:
        """With those that they are computed from, if by formulas that no `Size` can spell."""
        found, pending = set[str](), [*symbols]
        while pending:
            if (name := pending.pop().removesuffix(OR_0)) not in found:
                found.add(name)
                source = self.sources.get(name + OR_0)
                pending += () if source is None else symbols_behind(source)
        return frozenset(found)

    def join(self, size: int, *ways: int) -> None:
        """Notes that it stands for each of those sizes in some branch or step."""
        if any(each == 1 or each in self.often_1 for each in ways):
            self.often_1.add(size)
