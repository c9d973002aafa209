"""The commands' files of arrays: an `.npz` keyed by name, or an `.npy` for a single tensor."""

import os
import stat
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from qnnc.errors import InputError
from qnnc.runtime.array_files import open_inputs, warn_of_ignored
from qnnc.runtime.files import StrPath, writing

Arrays = dict[str, NDArray[Any]]


def read_inputs(path: StrPath, inputs: Sequence[str]) -> Arrays:
    with open_inputs(path, inputs) as stored:
        warn_of_ignored(path, stored.ignored)
        return {name: array.whole() for name, array in stored.arrays.items()}


def write_arrays(path: StrPath, arrays: Mapping[str, NDArray[Any]]) -> None:
    if Path(path).suffix.lower() == ".npy":
        if len(arrays) != 1:
            raise InputError(f"{path} can hold one array, but there are {len(arrays)}; use .npz")
        with writing(path) as file:
            np.save(file, next(iter(arrays.values())))
        return
    # Not `numpy.savez`, which takes names as keywords and so cannot store one called "file".
    with writing(path) as file, zipfile.ZipFile(_for_zip(file), "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _for_zip(file: BinaryIO) -> Any:
    """The null device claims to seek, and stays at 0. zipfile must take it for a pipe."""
    is_regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    return file if is_regular else SimpleNamespace(write=file.write, flush=file.flush)
