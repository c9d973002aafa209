"""Reading `.npz` and `.npy` files piece by piece. They are told apart by content, not by name."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from logging import getLogger
from math import prod
from textwrap import shorten
from typing import IO, Any, NamedTuple
from zipfile import ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from qnnc.artifact.placeholders import TELLING_BYTES, refuse_placeholder
from qnnc.errors import InputError
from qnnc.runtime.files import StrPath, reading

LABELS = "labels"

_UNNAMED = ""
"""The name of the one array in an `.npy` file."""
_ZIP_MAGIC = b"PK"
_FOLDER_SETTINGS = (".DS_Store", "Thumbs.db", "desktop.ini")

_log = getLogger("qnnc")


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


class StoredInputs(NamedTuple):
    arrays: dict[str, StoredArray]
    """If an input is missing, the file's other arrays are here too, for the caller's message."""
    ignored: list[str]


@contextmanager
def open_inputs(
    path: StrPath, inputs: Sequence[str], with_labels: bool = False
) -> Iterator[StoredInputs]:
    """What a file holds for a model with these inputs. The rest may be anything.

    Labels are optional, so those that cannot be read, such as Python objects, are ignored too.
    """
    with _open_members(path) as members:
        others = [name for name in members if name not in inputs and not _is_litter(name)]
        has_labels = LABELS in others
        others = [name for name in others if name != LABELS]
        found = {name: members[name] for name in inputs if name in members}
        # A lone array without a name, as `numpy.save(f, x)` or `savez(f, x)` writes, is the input.
        if not found and others in ([_UNNAMED], ["arr_0"]):
            if len(inputs) != 1:
                raise InputError(
                    f"{path} holds one array, but the model takes {len(inputs)}; "
                    f"the model's inputs are {list(inputs)}, "
                    "so write an .npz with numpy.savez(path, NAME=array, ...)"
                )
            found, others = {inputs[0]: members[others[0]]}, []
        if len(found) < len(inputs):
            found, others = found | {name: members[name] for name in others}, []
        arrays = {name: open() for name, open in found.items()}
        if has_labels and with_labels:
            try:
                arrays[LABELS] = members[LABELS]()
            except InputError:
                others.append(LABELS)
        yield StoredInputs(arrays, others)


def check_array_file(path: StrPath) -> None:
    """Finds a wrong or damaged file before the work that tells which arrays are needed."""
    with _open_members(path):
        pass


def warn_of_ignored(path: StrPath, names: Sequence[str]) -> None:
    """One may be meant for an input that the model has as a constant."""
    if names:
        listed = shorten(", ".join(map(repr, names)), 200, placeholder=" ...")
        _log.warning("ignoring what %s holds besides the model's inputs: %s", path, listed)


def _is_litter(member: str) -> bool:
    """A folder's entry, or what a file manager adds to an archive."""
    name = member.rpartition("/")[2]
    return member.endswith("/") or name.startswith("._") or name in _FOLDER_SETTINGS


@contextmanager
def _open_members(path: StrPath) -> Iterator[dict[str, Callable[[], StoredArray]]]:
    with reading(path, InputError) as file, ExitStack() as opened:
        refuse_placeholder(path, start := file.read(TELLING_BYTES), InputError)
        file.seek(0)
        if start.startswith(npy.MAGIC_PREFIX):
            array = StoredArray(file, os.fstat(file.fileno()).st_size, str(path))
            yield {_UNNAMED: lambda: array}
            return
        if not start.startswith(_ZIP_MAGIC):
            raise InputError(
                f"{path} is not an .npz archive or an .npy file; "
                "write one with numpy.savez or numpy.save"
            )
        damaged = f"{path}, which is damaged or cut short"
        with _blaming(damaged):
            archive = opened.enter_context(ZipFile(file))

        def open_member(name: str, info: ZipInfo) -> StoredArray:
            with _blaming(damaged):
                member = opened.enter_context(archive.open(info))
            return StoredArray(member, info.file_size, f"{name!r} in {path}")

        named = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        yield {name: partial(open_member, name, info) for name, info in named.items()}


@contextmanager
def _blaming(origin: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(f"cannot read {origin}: out of memory") from None
    except Exception as error:  # zipfile, its decompressors and NumPy raise a dozen kinds
        raise InputError(f"cannot read {origin}: {str(error)[:300] or 'it is cut short'}") from None
