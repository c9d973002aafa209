"""Tensors whose bytes lie in files beside the model."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import fsdecode
from os.path import realpath
from pathlib import Path
from typing import NamedTuple

import onnx
from onnx.checker import ValidationError
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data

from qnnc.artifact.limits import Allowance
from qnnc.artifact.placeholders import TELLING_BYTES, refuse_placeholder
from qnnc.errors import ModelError
from qnnc.frontend.onnx.sparse_tensors import bodies, sparse_tensors


class Extent(NamedTuple):
    """Where a tensor's bytes lie."""

    tensor: onnx.TensorProto
    file: Path
    offset: int
    length: int


def find_external_data(model: onnx.ModelProto, path: Path) -> list[Extent]:
    """Of a model that was read from `path`. Each lies within a file that the model may read."""
    allowance, sizes, extents = Allowance(), dict[Path, int](), list[Extent]()
    for tensor in filter(uses_external_data, _tensors(model)):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        with _blaming(tensor, path):
            file = _resolved(entries.get("location", ""), path)
            if file not in sizes:
                sizes[file] = _size(file)
                allowance.grant(sizes[file])
            offset = int(entries.get("offset", 0))
            length = int(entries.get("length", max(sizes[file] - offset, 0)))
            if min(offset, length) < 0:
                raise ModelError("its offset and its length must not be negative")
            if offset + length > sizes[file]:
                raise ModelError(
                    f"{file} is cut short: it has {sizes[file]:,} bytes, not {offset + length:,}"
                )
            allowance.spend([length], 1)
            extents.append(Extent(tensor, file, offset, length))
    return extents


def load_external_data(extents: Iterable[Extent], path: Path) -> None:
    """Bring the bytes into their tensors."""
    for extent in extents:
        with _blaming(extent.tensor, path):
            _load(*extent)


def external_digest(extents: Iterable[Extent], path: Path) -> bytes:
    """A SHA-256 of the files."""
    digest = hashlib.sha256()
    for file, tensor in {each.file: each.tensor for each in extents}.items():
        with _blaming(tensor, path), file.open("rb") as contents:
            digest.update(hashlib.file_digest(contents, "sha256").digest())
    return digest.digest()


@contextmanager
def _blaming(tensor: onnx.TensorProto, path: Path) -> Iterator[None]:
    try:
        yield
    except (ModelError, OSError, TypeError, ValueError, ValidationError) as error:
        raise ModelError(
            f"cannot read the external data of {tensor.name!r} in {path}: {error}"
        ) from None


def _load(tensor: onnx.TensorProto, file: Path, offset: int, length: int) -> None:
    del tensor.external_data[:]
    for key, value in {"location": file.name, "offset": offset, "length": length}.items():
        tensor.external_data.add(key=key, value=str(value))
    # Older releases of onnx take a length of 0 for the rest of the file, and leave the tensor
    # marked as external.
    if length:
        load_external_data_for_tensor(tensor, str(file.parent))
    tensor.data_location = onnx.TensorProto.DEFAULT
    del tensor.external_data[:]


def external_locations(model: onnx.ModelProto) -> set[str]:
    tensors = filter(uses_external_data, _tensors(model))
    entries = (entry for tensor in tensors for entry in tensor.external_data)
    # Protobuf gives bytes for a string that is not UTF-8.
    return {fsdecode(entry.value) for entry in entries if entry.key == "location"}


def _resolved(location: str, model: Path) -> Path:
    """A model that is itself a link, as in a download cache, has its target's folder too."""
    file = Path(realpath(model.parent / location))
    folders = realpath(model.parent), Path(realpath(model)).parent
    if Path(location).is_absolute() or not any(map(file.is_relative_to, folders)):
        raise ModelError(f"{location!r} is outside the model's folder, or is an absolute path")
    if not file.is_file():
        raise ModelError(f"the file {location!r} is missing from the model's folder")
    return file


def _size(file: Path) -> int:
    with file.open("rb") as contents:
        if start := contents.read(TELLING_BYTES):  # the data of an empty tensor is no fault
            refuse_placeholder(file, start)
    return file.stat().st_size


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Those that the importer can read."""
    yield from (part for each in sparse_tensors(model) for part in (each.values, each.indices))
    for body in bodies([model.graph, *model.functions]):
        yield from body.initializer if isinstance(body, onnx.GraphProto) else ()
        yield from (each.t for node in body.node for each in node.attribute if each.HasField("t"))
