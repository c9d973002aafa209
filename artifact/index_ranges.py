"""What compiled code reports about run-time indices.

The code never branches on an index: a gather clamps. A model with `nn.check_indices` ops instead
gets one more output, a vector with an element for each of them. That is an index out of range, or
else 0, which every range holds.
"""

from collections.abc import Mapping
from typing import NamedTuple

from qnnc.artifact.sizes import evaluate, parse_size
from qnnc.errors import InputError

STRAY_INDICES = "qnnc.stray_indices"
"""The name of that output. It comes last, and is not in the module's signature."""


class IndexRange(NamedTuple):
    """The indices that a node takes. Both ends are included, and are sizes as text."""

    node: str
    first: str
    last: str

    def error(self, index: int, symbols: Mapping[str, int]) -> InputError:
        first, last = (evaluate(parse_size(end), symbols) for end in (self.first, self.last))
        return InputError(complaint(self.node, f"index {index}", first, last))


def complaint(node: str, index: str, first: int | str, last: int | str) -> str:
    place = f"node {node!r}: " if node else ""
    return f"{place}{index} is out of range; it must be from {first} to {last}"
