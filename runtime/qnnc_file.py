"""The `.qnnc` file, which holds an artifact. docs/files.md has the format."""

import hashlib
import json
import mmap
import os
import struct
from dataclasses import asdict
from itertools import accumulate, pairwise, starmap
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact import CACHE_LINE, Artifact, aligned, aligned_bytes
from qnnc.artifact.index_ranges import IndexRange
from qnnc.artifact.placeholders import refuse_placeholder
from qnnc.artifact.steering import Decided, Steering
from qnnc.artifact.systems import THIS_SYSTEM
from qnnc.artifact.tensor_spec import TensorSpec
from qnnc.errors import ModelError
from qnnc.runtime.files import StrPath, reading, writing

MAGIC = b"\x89QNNC\r\n\x1a"
FORMAT_VERSION = 2
LEAST_MAPPED_BYTES = 2**24
"""Smaller weights are read, which takes no descriptor and leaves the file free to change."""

_PREAMBLE = struct.Struct("<8sI32s")  # the magic, the version, and the checksum
_SIZES = struct.Struct("<3Q")  # of the header, the objects and the weights


def is_compiled(path: StrPath) -> bool:
    """Whether a file is meant to be a `.qnnc`. A pipe is left unread."""
    if Path(path).suffix.lower() == ".qnnc":
        return True
    if not os.path.isfile(path):  # noqa: PTH113, since `Path` raises where access is denied
        return False
    with reading(path) as file:
        return file.read(len(MAGIC)) == MAGIC


def write_artifact(artifact: Artifact, path: StrPath, is_durable: bool = True) -> None:
    header = json.dumps(
        {
            "target": artifact.target,
            "triple": artifact.triple,
            "features": artifact.features,
            "instruction": artifact.instruction,
            "inputs": [_spec_to_json(spec) for spec in artifact.inputs],
            "outputs": [_spec_to_json(spec) for spec in artifact.outputs],
            "arena_bytes": artifact.arena_bytes,
            "objects": [len(each) for each in artifact.objects],
            **({"conditions": artifact.conditions} if artifact.conditions else {}),
            **({"index_ranges": artifact.index_ranges} if artifact.index_ranges else {}),
            **({"steering": asdict(artifact.steering)} if artifact.steering else {}),
            **({"may_be_0": artifact.may_be_0} if artifact.may_be_0 else {}),
        }
    ).encode()
    code = b"".join(artifact.objects)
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
            raise ModelError(f"{path} is not a .qnnc file, or its start is damaged")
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
    try:
        artifact = _from_header(json.loads(header), code, weights)
        artifact.sizing  # noqa: B018, so that a bad formula is found here
    except (KeyError, TypeError, ValueError, RecursionError, ModelError) as error:
        raise ModelError(
            f"{path} has a header that this qnnc cannot read ({error!r:.200}); "
            "it is damaged, or from a newer release"
        ) from None
    return artifact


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


def _from_header(fields: Any, code: bytes, weights: NDArray[np.uint8]) -> Artifact:
    bounds = [0, *accumulate(fields.get("objects", [len(code)]))]  # version 1 has one object
    if bounds != sorted(set(bounds)) or bounds[-1] != len(code):
        raise ValueError("the sizes of the objects do not add up")
    return Artifact(
        fields["target"],
        fields["triple"],
        tuple(fields["features"]),
        fields["instruction"],
        tuple(map(_spec_from_json, fields["inputs"])),
        tuple(map(_spec_from_json, fields["outputs"])),
        fields["arena_bytes"],
        tuple(code[start:end] for start, end in pairwise(bounds)),
        weights,
        tuple(fields.get("conditions", ())),
        tuple(IndexRange(*each) for each in fields.get("index_ranges", ())),
        _steering_from_json(**fields["steering"]) if "steering" in fields else None,
        tuple(fields.get("may_be_0", ())),
    )


def _steering_from_json(sizes: Any, checks: Any, may_not_end: bool, tied: Any = ()) -> Steering:
    decided, pairs = (
        tuple(starmap(Decided, sizes)),
        tuple((first, second) for first, second in tied),
    )
    return Steering(decided, tuple(map(tuple, checks)), may_not_end, pairs)


def _checksum(sections: list[bytes | memoryview]) -> bytes:
    digest = hashlib.sha256()
    for section in sections:
        digest.update(section)
    return digest.digest()


def _spec_to_json(spec: TensorSpec) -> dict[str, Any]:
    return {"name": spec.name, "dtype": spec.dtype.name, "shape": spec.shape}


def _spec_from_json(fields: dict[str, Any]) -> TensorSpec:
    return TensorSpec(fields["name"], np.dtype(fields["dtype"]), tuple(fields["shape"]))
