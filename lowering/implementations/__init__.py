"""The ways to compute a reduction. Each has its condition, cost, packing and loops in one place."""

from collections.abc import Sequence

from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.targets import GpuTarget, Target
from qnnc.lowering.implementations import (
    depthwise,
    dot_product,
    loops,
    measured_sums,
    narrow_sums,
    packed,
    rows,
    winograd,
)
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.implementations.gpu import loops as gpu_loops
from qnnc.lowering.implementations.gpu import packed as gpu_packed
from qnnc.lowering.implementations.gpu import product
from qnnc.lowering.implementations.gpu import rows as gpu_rows
from qnnc.lowering.implementations.record import Implementation, Option
from qnnc.lowering.ir.nest import Nest
from qnnc.lowering.kernels.layers import Layer

_ON_CPUS = (
    dot_product.DOT_PRODUCT,
    narrow_sums.NARROW_SUMS,
    measured_sums.MEASURED_SUMS,
    winograd.WINOGRAD,
    depthwise.DEPTHWISE,
    packed.PACKED,
    rows.ROWS,
    loops.PLAIN_LOOPS,
)
_ON_GPUS = (*product.PRODUCTS, gpu_packed.PACKED, gpu_rows.ROWS, gpu_loops.PLAIN_LOOPS)


def implementations_for(target: Target) -> Sequence[Implementation]:
    return _ON_GPUS if isinstance(target, GpuTarget) else _ON_CPUS


def implementation_of(work: Nest | Layer, target: Target) -> Implementation:
    """Plain loops, unless it has a reduction that is marked with another."""
    nest = work if isinstance(work, Nest) else work.reduction and work.reduction.nest
    name = (Choice.of(nest) if nest else Choice()).implementation
    for each in implementations_for(target):
        if each.name == name:
            return each
    raise PassFailedException(f"{target.name} has no implementation named {name!r}")


def ranked_options(nest: Nest, target: Target, exclude: Sequence[str] = ()) -> list[Option]:
    """By priority, and at equal priority by modelled time."""
    options = [
        (-each.priority, option)
        for each in implementations_for(target)
        if each.name not in exclude
        for option in each.options(nest, target)
    ]
    return [option for _, option in sorted(options, key=lambda pair: (pair[0], pair[1].cycles))]
