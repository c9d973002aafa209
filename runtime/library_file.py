"""The shared library that `qnnc compile` writes, as Python reads it. See docs/files.md."""

import ctypes
import json
import mmap
import os
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact import Artifact, abi
from qnnc.artifact.header import from_header, reading_header, to_header
from qnnc.errors import ModelError, TargetError
from qnnc.runtime.files import StrPath, reading, starts_with

_ELF = b"\x7fELF"
LIBRARY_MAGICS = _ELF, b"\xcf\xfa\xed\xfe", b"MZ"
"""What a library for Linux, macOS or Windows starts with."""

_ELF_SECTIONS = struct.Struct("<40xQ10x2H")  # where their table starts, an entry's size, the count
_ELF_64_BITS = _ELF + b"\x02"

_versions: dict[str, list[bytes]] = {}
"""By path, the description of each library that this process has loaded from there."""


def is_library(path: StrPath) -> bool:
    return starts_with(path, LIBRARY_MAGICS)


def describe_library(artifact: Artifact, prefix: str, llvm_irs: Sequence[str]) -> bytes:
    """What a library says of itself. Two that say the same compute the same."""
    import hashlib  # which a library starts sooner without

    digest = hashlib.sha256("".join(llvm_irs).encode() + artifact.weights_digest).hexdigest()
    fields = {"prefix": prefix, "weight_bytes": len(artifact.weights), "digest": digest}
    return abi.DESCRIPTION_MARK + json.dumps(fields | to_header(artifact)).encode()


class Internals(NamedTuple):
    """Addresses, in the order in which a library lists them for one of its targets."""

    description: int
    weights: int
    missing_feature: int
    create: int
    destroy: int
    run: int


@dataclass(frozen=True)
class Library:
    """Reading one runs none of its code. It is loaded when its `internals` are first wanted."""

    path: str
    description: bytes
    prefix: str
    weight_bytes: int
    artifact: Artifact
    """It has neither objects nor weights."""

    @staticmethod
    def read(path: StrPath) -> "Library":
        description = _find_description(path)
        with reading_header(path):
            fields = json.loads(description.removeprefix(abi.DESCRIPTION_MARK))
            artifact = from_header(fields, b"", np.empty(0, np.uint8))
            facts = fields["prefix"], fields["weight_bytes"], artifact
        return Library(os.path.realpath(path), description, *facts)

    @cached_property
    def internals(self) -> list[Internals]:
        """For each of the artifact's members."""
        prototype = ctypes.CFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.c_int32)
        try:
            table = prototype((f"{self.prefix}_{abi.INTERNALS}", ctypes.CDLL(self._fresh_name())))
        except (OSError, AttributeError) as error:
            raise TargetError(
                f"{self.path} is built for {self.artifact.triple}, and cannot be loaded on this "
                f"machine ({error})"
            ) from None
        count = len(Internals._fields)
        if ctypes.string_at(Internals(*table(0)[:count]).description) != self.description:
            raise ModelError(
                f"this process has loaded another library from {self.path}; copy it to a new name"
            )
        return [Internals(*table(index)[:count]) for index in range(len(self.artifact.members))]

    @property
    def weights(self) -> NDArray[np.uint8]:
        """Where they lie. A library is never unloaded."""
        memory = (ctypes.c_uint8 * self.weight_bytes).from_address(self.internals[0].weights)
        return np.frombuffer(memoryview(memory).toreadonly(), np.uint8)

    def why_not_here(self, member: int) -> str | None:
        feature = ctypes.CFUNCTYPE(ctypes.c_char_p)(self.internals[member].missing_feature)()
        return f"this CPU lacks {feature.decode()}" if feature else None

    def _fresh_name(self) -> str:
        """glibc knows a library by its name, even once the file has been replaced."""
        if self.description not in (known := _versions.setdefault(self.path, [])):
            known.append(self.description)
        folder, name = os.path.split(self.path)
        detour = [os.curdir] * (known.index(self.description) + 1)
        return os.path.join(folder, *detour, name)  # noqa: PTH118, since `Path` drops the dots


def _find_description(path: StrPath) -> bytes:
    """It precedes the weights, so little of the file is read."""
    with reading(path) as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        if _is_cut_short(contents):
            raise ModelError(f"{path} is damaged: it is cut short")
        if (start := contents.find(abi.DESCRIPTION_MARK)) < 0:
            raise ModelError(
                f"{path} does not describe a model: it is damaged, or is not from qnnc, or is from "
                "a release whose libraries only C could use; compile the model again"
            )
        return contents[start : contents.find(b"\0", start)]


def _is_cut_short(contents: mmap.mmap) -> bool:
    """Linux would map such a library, and crash at the first page that is missing."""
    if contents[: len(_ELF_64_BITS)] != _ELF_64_BITS:
        return False
    if len(contents) < _ELF_SECTIONS.size:
        return True
    start, entry_bytes, count = _ELF_SECTIONS.unpack_from(contents)
    return start + entry_bytes * count > len(contents)
