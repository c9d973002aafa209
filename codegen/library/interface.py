"""What a standalone library tells its callers about the model."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qnnc.codegen.library.libc_names import TAKEN
from qnnc.dialects.index_ranges import IndexRange
from qnnc.errors import QnncError

_INT64 = np.dtype(np.int64)


class Tensor(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    """Integers and `Size`s."""
    padded_axis: int | None = None
    """An output's axis whose size the data decides. `shape` has its largest."""


@dataclass(frozen=True)
class Interface:
    prefix: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    symbols: tuple[str, ...]
    arena_bytes: int
    conditions: tuple[int, ...]
    index_ranges: tuple[IndexRange, ...] = ()
    index_dtype: np.dtype[Any] = _INT64
    """Of the vector in which the code reports an index for each range."""


def checked_prefix(prefix: str) -> str:
    if not isinstance(prefix, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", prefix):
        raise QnncError(
            f"a prefix is a letter followed by letters, digits and underscores, not {prefix!r}"
        )
    if prefix in TAKEN:
        raise QnncError(f"the C library already has a {TAKEN[prefix]}; choose another prefix")
    return prefix


def prefix_for(stem: str) -> str:
    """The default for a file of that name."""
    prefix = "_".join(re.findall(r"[A-Za-z0-9]+", stem))
    is_usable = prefix[:1].isalpha() and prefix not in TAKEN
    return prefix if is_usable else f"model_{prefix}".rstrip("_")
