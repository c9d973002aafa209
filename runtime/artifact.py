"""The result of compiling, and the `.qnnc` file that holds it. docs/files.md has the format."""

import hashlib
import json
import os
import struct
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnc.dialects.index_ranges import IndexRange
from qnnc.errors import ModelError
from qnnc.frontend.placeholders import refuse_placeholder
from qnnc.runtime.files import StrPath, reading, writing
from qnnc.runtime.sizing import Sizing
from qnnc.runtime.tensor_spec import TensorSpec

MAGIC = b"\x89QNNC\r\n\x1a"
FORMAT_VERSION = 1

_PREAMBLE = struct.Struct("<8sI32s")  # the magic, the version, and the SHA-256 of all that follows
_SIZES = struct.Struct("<3Q")  # of the header, the object and the weights
_ALIGNMENT = 64


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    """Uninitialized memory that starts on a cache line."""
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size]


def is_compiled(path: StrPath) -> bool:
    """Whether a file is meant to be a `.qnnc`. A pipe is left unread."""
    if Path(path).suffix.lower() == ".qnnc":
        return True
    if not os.path.isfile(path):  # noqa: PTH113, since `Path` raises where access is denied
        return False
    with reading(path) as file:
        return file.read(len(MAGIC)) == MAGIC


@dataclass(frozen=True)
class Artifact:
    target: str
    triple: str
    features: tuple[str, ...]
    instruction: str | None
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    arena_bytes: int | str
    """A string is a size in terms of the inputs' symbols."""
    object_code: bytes
    weights: NDArray[np.uint8]
    """From `aligned_bytes`."""
    conditions: tuple[str, ...] = ()
    index_ranges: tuple[IndexRange, ...] = ()
    """One for each element of the output named `STRAY_INDICES`, if there is one."""

    @cached_property
    def sizing(self) -> Sizing:
        outputs = [spec.with_padding() for spec in self.outputs]
        return Sizing.of(self.inputs, outputs, self.arena_bytes, self.conditions)

    def write(self, path: StrPath) -> None:
        header = json.dumps(
            {
                "target": self.target,
                "triple": self.triple,
                "features": self.features,
                "instruction": self.instruction,
                "inputs": [_spec_to_json(spec) for spec in self.inputs],
                "outputs": [_spec_to_json(spec) for spec in self.outputs],
                "arena_bytes": self.arena_bytes,
                **({"conditions": self.conditions} if self.conditions else {}),
                **({"index_ranges": self.index_ranges} if self.index_ranges else {}),
            }
        ).encode()
        sections = [header, self.object_code, self.weights.data]
        sections.insert(0, _SIZES.pack(*map(len, sections)))
        with writing(path) as file:
            file.write(_PREAMBLE.pack(MAGIC, FORMAT_VERSION, _checksum(sections)))
            file.writelines(sections)

    @staticmethod
    def read(path: StrPath) -> "Artifact":
        with reading(path) as file:
            start = file.read(_PREAMBLE.size + _SIZES.size)
            refuse_placeholder(path, start)
            if not MAGIC.startswith(start[: len(MAGIC)]):
                raise ModelError(f"{path} is not a .qnnc file, or its start is damaged")
            if len(start) < _PREAMBLE.size + _SIZES.size:
                raise ModelError(f"{path} is damaged: it is cut short")
            _, version, checksum = _PREAMBLE.unpack_from(start)
            if version < FORMAT_VERSION:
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
            header, object_code = file.read(sizes[0]), file.read(sizes[1])
            weights = aligned_bytes(sizes[2])
            file.readinto(weights.data)  # pyright: ignore[reportAttributeAccessIssue]
        if _checksum([start[_PREAMBLE.size :], header, object_code, weights.data]) != checksum:
            raise ModelError(f"{path} is damaged: its checksum does not match")
        try:
            artifact = _from_header(json.loads(header), object_code, weights)
            artifact.sizing  # noqa: B018, so that a bad formula is found here
        except (KeyError, TypeError, ValueError, RecursionError, ModelError) as error:
            raise ModelError(
                f"{path} has a header that this qnnc cannot read ({error!r:.200}); "
                "it is damaged, or from a newer release"
            ) from None
        return artifact


def _from_header(fields: Any, object_code: bytes, weights: NDArray[np.uint8]) -> Artifact:
    return Artifact(
        fields["target"],
        fields["triple"],
        tuple(fields["features"]),
        fields["instruction"],
        tuple(map(_spec_from_json, fields["inputs"])),
        tuple(map(_spec_from_json, fields["outputs"])),
        fields["arena_bytes"],
        object_code,
        weights,
        tuple(fields.get("conditions", ())),
        tuple(IndexRange(*each) for each in fields.get("index_ranges", ())),
    )


def _checksum(sections: list[bytes | memoryview]) -> bytes:
    digest = hashlib.sha256()
    for section in sections:
        digest.update(section)
    return digest.digest()


def _spec_to_json(spec: TensorSpec) -> dict[str, Any]:
    return {"name": spec.name, "dtype": spec.dtype.name, "shape": spec.shape}


def _spec_from_json(fields: dict[str, Any]) -> TensorSpec:
    return TensorSpec(fields["name"], np.dtype(fields["dtype"]), tuple(fields["shape"]))
