"""Loops whose rows must have one shape, though only the run can tell that they do."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from xdsl.ir import SSAValue

from qnnc.artifact.sizes import Size
from qnnc.dialects.tensors import dtype_of, shape_of
from qnnc.frontend.emit import regions
from qnnc.frontend.onnx.element_types import Tensor
from qnnc.frontend.onnx.handed_on import as_values
from qnnc.frontend.onnx.node import Node
from qnnc.frontend.onnx.sequence_forms import Kind, Listed, Packed
from qnnc.frontend.onnx.sequences import common_kind, concatenated, joined


class _Uneven(Exception):
    """A row has a size that depends on the step, and was not known to."""


def loop_with_any_rows(
    node: Node,
    count: int | None,
    initial: Sequence[SSAValue],
    step: Callable[[Node, Size, Sequence[SSAValue]], regions.Step],
    starts: SSAValue | None = None,
) -> list[SSAValue]:
    """As `regions.loop`. Rows whose sizes each step decides are carried, as a sequence."""
    kinds, own = dict[int, Kind](), len(initial)

    def so_far(values: Sequence[SSAValue]) -> dict[int, Packed]:
        parts = iter(values[own:])
        return {place: Packed(next(parts), next(parts), kinds[place]) for place in sorted(kinds)}

    def collecting(inner: Node, index: Size, carried: Sequence[SSAValue]) -> regions.Step:
        (new, rows, goes_on), before = step(inner, index, carried[:own]), dict(kinds)
        for place, row in enumerate(rows):
            alone = Kind(dtype_of(row), shape_of(row))
            kind = common_kind(kinds.get(place), alone, is_passing=inner.scope.varies)
            if kind is not None and None in kind.shape:
                kinds[place] = kind
        if kinds != before:
            raise _Uneven
        for place, sequence in so_far(carried).items():
            longer = joined(inner, sequence, Listed((Tensor(rows[place], sequence.kind.stated),)))
            new = [*new, *as_values(inner, [longer], [sequence.kind])]
        return regions.Step(new, [row for n, row in enumerate(rows) if n not in kinds], goes_on)

    while True:
        empty = as_values(node, [Listed()] * len(kinds), [kinds[each] for each in sorted(kinds)])
        with suppress(_Uneven):
            results = regions.loop(node, count, [*initial, *empty], collecting, starts)
            stacks = results[own + len(empty) :]
            for place, sequence in so_far(results).items():
                stacks.insert(place, concatenated(node, sequence, 0, is_new=True))
            return [*results[:own], *stacks]
