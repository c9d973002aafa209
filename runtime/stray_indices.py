"""Turning what a run reports about its indices into an error. See dialects/index_ranges.py."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from qnnc.dialects.index_ranges import STRAY_INDICES
from qnnc.runtime.artifact import Artifact
from qnnc.runtime.sizing import bind


def refuse_stray_indices(
    artifact: Artifact, inputs: Sequence[Any], outputs: list[NDArray[Any]]
) -> list[NDArray[Any]]:
    """The outputs that the code filled, without its report."""
    if artifact.index_ranges:
        strays = outputs.pop([spec.name for spec in artifact.outputs].index(STRAY_INDICES))
        for range, index in zip(artifact.index_ranges, strays.tolist(), strict=True):
            if index:
                raise range.error(index, bind(artifact.inputs, [each.shape for each in inputs]))
    return outputs
