"""The `.qnnc` file, which holds an artifact. docs/files.md has the format."""

import hashlib
import json
import mmap
import os
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact import CACHE_LINE, Artifact, aligned, aligned_bytes
from qnnc.artifact.header import from_header, reading_header, to_header
from qnnc.artifact.placeholders import refuse_placeholder
from qnnc.artifact.systems import THIS_SYSTEM
from qnnc.errors import ModelError
from qnnc.runtime.files import StrPath, reading, starts_with, writing
from qnnc.runtime.library_file import LIBRARY_MAGICS

MAGIC = b"\x89QNNC\r\n\x1a"
COMPILED_MAGICS = MAGIC, *LIBRARY_MAGICS
FORMAT_VERSION = 2
LEAST_MAPPED_BYTES = 2**24
"""Smaller weights are read, which takes no descriptor and leaves the file free to change."""

_PREAMBLE = struct.Struct("<8sI32s")  # the magic, the version, and the checksum
_SIZES = struct.Struct("<3Q")  # of the header, the objects and the weights


def is_compiled(path: StrPath) -> bool:
    """Whether a file is meant for `qnnc.load`."""
    return Path(path).suffix.lower() == ".qnnc" or starts_with(path, COMPILED_MAGICS)


def write_artifact(artifact: Artifact, path: StrPath, is_durable: bool = True) -> None:
    header = json.dumps(to_header(artifact)).encode()
    code = b"".join(each for member in artifact.members for each in member.objects)
    header += b" " * (-(_PREAMBLE.size + _SIZES.size + len(header) + len(code)) % CACHE_LINE)
    sections = [header, code, artifact.weights.data]
    sections.insert(0, _SIZES.pack(*map(len, sections)))
    checksum = _checksum([*sections[:-1], artifact.weights_digest])
    with writing(path, is_durable) as file:
        file.write(_PREAMBLE.pack(MAGIC, FORMAT_VERSION, checksum))
        file.writelines(sections)


def read_artifact(path: StrPath) -> Artifact:
    with reading(path) as file:
        start = file.read(_PREAMBLE.size + _SIZES.size)
        refuse_placeholder(path, start)
        if not MAGIC.startswith(start[: len(MAGIC)]):
            raise ModelError(f"{path} is not a .qnnc file or a library, or its start is damaged")
        if len(start) < _PREAMBLE.size + _SIZES.size:
            raise ModelError(f"{path} is damaged: it is cut short")
        _, version, checksum = _PREAMBLE.unpack_from(start)
        if version < 1:
            raise ModelError(f"{path} is damaged: there is no format version {version}")
        if version > FORMAT_VERSION:
            raise ModelError(
                f"{path} has the newer format version {version}, and this qnnc reads version "
                f"{FORMAT_VERSION}; upgrade qnnc"
            )
        sizes = _SIZES.unpack_from(start, _PREAMBLE.size)
        expected, actual = len(start) + sum(sizes), os.fstat(file.fileno()).st_size
        if expected != actual:
            raise ModelError(f"{path} is damaged: it has {actual} bytes instead of {expected}")
        header, code = file.read(sizes[0]), file.read(sizes[1])
        weights, digest = _read_weights(file, sizes[2])
    last = weights.data if version == 1 else digest
    if _checksum([start[_PREAMBLE.size :], header, code, last]) != checksum:
        raise ModelError(f"{path} is damaged: its checksum does not match")
    with reading_header(path):
        return from_header(json.loads(header), code, weights)


def _read_weights(file: BinaryIO, size: int) -> tuple[NDArray[np.uint8], bytes]:
    """The rest of the file, and its SHA-256."""
    if size < LEAST_MAPPED_BYTES or THIS_SYSTEM.locks_open_files:  # a mapping would keep it open
        weights = aligned_bytes(size)
        file.readinto(weights.data)  # pyright: ignore[reportAttributeAccessIssue]
        return weights, hashlib.sha256(weights.data).digest()
    mapped = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    # Not through the mapping, so that what no run reads is never resident.
    digest = hashlib.file_digest(file, "sha256").digest()  # pyright: ignore[reportArgumentType]
    return aligned(mapped[-size:]), digest


def _checksum(sections: list[bytes | memoryview]) -> bytes:
    digest = hashlib.sha256()
    for section in sections:
        digest.update(section)
    return digest.digest()
