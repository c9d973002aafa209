"""Turning what a run reports about its indices into an error. See dialects/index_ranges.py."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from qnnc.dialects.index_ranges import STRAY_INDICES
from qnnc.errors import InputError
from qnnc.runtime.artifact import Artifact


def refuse_stray_indices(
    artifact: Artifact, inputs: Sequence[Any], outputs: list[NDArray[Any]]
) -> list[NDArray[Any]]:
    """The outputs that the code filled, without its report."""
    names = [spec.name for spec in artifact.outputs]
    if STRAY_INDICES in names and outputs.pop(names.index(STRAY_INDICES)).any():
        raise InputError("an index is out of range")
    return outputs
