"""Named arrays in `.npz` files."""

import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnc.errors import InputError
from qnnc.runtime.files import StrPath, reading, writing


def read_arrays(path: StrPath) -> dict[str, NDArray[Any]]:
    with reading(path) as file:
        if not zipfile.is_zipfile(file):
            raise InputError(f"{path} is not an .npz archive; write one with numpy.savez")
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as archive:
                return dict(archive)
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"cannot read the arrays in {path}: {error}") from None


def write_arrays(path: StrPath, arrays: Mapping[str, NDArray[Any]]) -> None:
    # Not `numpy.savez`, which takes names as keywords and so cannot store one called "file".
    with writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
