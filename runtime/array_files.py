"""Reading `.npz` and `.npy` files piece by piece. They are told apart by content, not by name."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import prod
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from qnnc.errors import InputError
from qnnc.frontend.placeholders import TELLING_BYTES, refuse_placeholder
from qnnc.runtime.files import StrPath, reading

UNNAMED = ""
"""The name of the one array in an `.npy` file."""

_ZIP_MAGIC = b"PK"


class StoredArray:
    """An array in an open file of `size` bytes, which is read from front to back."""

    def __init__(self, file: IO[bytes], size: int, origin: str) -> None:
        self._file, self._origin = file, origin
        with _blaming(origin), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the Python literal that a damaged header is
            is_first = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            self.shape, self.is_column_major, self.dtype = read_header(file)
            if self.dtype.hasobject:
                raise ValueError("it holds Python objects, not numbers")
            if min(self.shape, default=0) < 0:
                raise ValueError(f"{self.shape} is not a shape")
            if file.tell() + prod(self.shape) * self.dtype.itemsize > size:
                raise ValueError(f"it is cut short: {size:,} bytes cannot hold shape {self.shape}")

    def take(self, count: int) -> NDArray[Any]:
        """The next so many elements, in the file's order."""
        with _blaming(self._origin):
            return np.frombuffer(self._file.read(count * self.dtype.itemsize), self.dtype, count)

    def whole(self) -> NDArray[Any]:
        elements = self.take(prod(self.shape))
        with _blaming(self._origin):
            return elements.reshape(self.shape, order="F" if self.is_column_major else "C")


@contextmanager
def open_arrays(path: StrPath) -> Iterator[dict[str, StoredArray]]:
    with reading(path, InputError) as file, ExitStack() as members:
        refuse_placeholder(path, start := file.read(TELLING_BYTES), InputError)
        file.seek(0)
        if start.startswith(npy.MAGIC_PREFIX):
            yield {UNNAMED: StoredArray(file, os.fstat(file.fileno()).st_size, str(path))}
            return
        if not start.startswith(_ZIP_MAGIC):
            raise InputError(
                f"{path} is not an .npz archive or an .npy file; "
                "write one with numpy.savez or numpy.save"
            )
        with _blaming(f"{path}, which is damaged or cut short"):
            archive = members.enter_context(ZipFile(file))
            opened = {
                info: members.enter_context(archive.open(info)) for info in archive.infolist()
            }
        yield {
            (name := info.filename.removesuffix(".npy")): StoredArray(
                member, info.file_size, f"{name!r} in {path}"
            )
            for info, member in opened.items()
        }


@contextmanager
def _blaming(origin: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(f"cannot read {origin}: out of memory") from None
    except Exception as error:  # zipfile, its decompressors and NumPy raise a dozen kinds
        raise InputError(f"cannot read {origin}: {str(error)[:300] or 'it is cut short'}") from None
