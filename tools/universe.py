"""The entry point through which `xdsl-opt` finds qnnc's dialects and passes."""

from collections.abc import Callable
from itertools import chain
from typing import TypeVar

from xdsl.universe import Universe

from qnnc.dialects.kernel import KERNEL
from qnnc.dialects.nn import NN
from qnnc.dialects.qnn import QNN
from qnnc.lowering.aliases import ALIASES
from qnnc.lowering.pipeline import PASSES
from qnnc.transforms.expansion import ExpandCompositeOps
from qnnc.transforms.last_logits import KeepLastLogits
from qnnc.transforms.quantize_activations import QuantizeActivations
from qnnc.transforms.specialize import SpecializeSizes

_T = TypeVar("_T")

_OUTSIDE_THE_PIPELINE = ExpandCompositeOps, KeepLastLogits, QuantizeActivations, SpecializeSizes


def _getter(value: _T) -> Callable[[], _T]:
    return lambda: value


UNIVERSE = Universe(
    all_dialects={dialect.name: _getter(dialect) for dialect in (KERNEL, NN, QNN)},
    all_passes={
        each.name: _getter(each) for each in chain(_OUTSIDE_THE_PIPELINE, *PASSES.values(), ALIASES)
    },
)
