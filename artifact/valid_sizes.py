"""Which values of one symbol a model's conditions allow, and how to say that."""

from collections.abc import Iterable, Sequence
from math import lcm

from qnnc.artifact.sizes import evaluate, period_of, symbols_of

_FARTHEST = 4096


class ValidSizes:
    def __init__(self, name: str, conditions: Sequence[int]) -> None:
        self._name = name
        self._conditions = [each for each in conditions if symbols_of(each) == {name}]

    def __contains__(self, value: int) -> bool:
        return value > 0 and all(
            evaluate(each, {self._name: value}) >= 0 for each in self._conditions
        )

    def nearest(self, value: int) -> list[int]:
        """The next one down and the next one up, of those that there are."""
        sides = range(value, value - _FARTHEST, -1), range(value + 1, value + _FARTHEST)
        return [found for side in sides if (found := self._first(side))]

    def advice(self, value: int) -> str | None:
        if not (near := " or ".join(map(str, self.nearest(value)))):
            return None
        rule = self._rule()
        if rule == f"{near} or more":
            return f"{self._name} may be {rule}"
        if rule and rule.endswith("or more"):  # up to a bound, which the value has passed
            rule = None
        return f"{self._name} may be {rule}, such as {near}" if rule else f"{near} would do"

    def _first(self, values: Iterable[int]) -> int | None:
        return next(filter(self.__contains__, values), None)

    def _rule(self) -> str | None:
        """Where they are one run of values, which repeats."""
        periods = [period for each in self._conditions if (period := period_of(each))]
        first = self._first(range(1, _FARTHEST))
        if first is None or (longest := lcm(*periods)) > _FARTHEST:
            return None
        allowed = [value in self for value in range(first, first + 2 * longest + 1)]
        if all(allowed):
            return f"{first} or more"
        count = allowed.index(False)
        period = [*allowed, True].index(True, count)
        if allowed != [step % period < count for step in range(len(allowed))] or period > longest:
            return None
        if count == 1 and first == period:
            return f"a multiple of {period}"
        run = f"{first} to {first + count - 1}" if count > 1 else str(first)
        return f"{run} plus a multiple of {period}"
