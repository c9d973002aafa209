"""From `linalg` on tensors to loops over vectors, a decision at a time."""

from xdsl.passes import ModulePass

from qnnc.lowering.to_loops.contractions import ExpandContractions
from qnnc.lowering.to_loops.outliers import SplitOutliers
from qnnc.lowering.to_loops.prefetching import InsertPrefetches
from qnnc.lowering.to_loops.tasks import FormTasks
from qnnc.lowering.to_loops.tiling import TileReductions
from qnnc.lowering.to_loops.vectorization import Vectorize

ON_BUFFERS: tuple[type[ModulePass], ...] = (
    SplitOutliers,
    FormTasks,
    TileReductions,
    InsertPrefetches,
    Vectorize,
    ExpandContractions,
)
"""Unrolling comes last, which keeps the IR small for the others."""
