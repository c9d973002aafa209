"""Reading an ONNX file."""

import re
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from qnnc.artifact.placeholders import refuse_placeholder
from qnnc.errors import ModelError
from qnnc.frontend.onnx.external_data import (
    external_digest,
    external_locations,
    find_external_data,
    load_external_data,
)

LEAST_LEFT_BYTES = 2**24
"""Less external data than this is loaded at once, so that the model no longer needs its files."""
_IR_TEXT = re.compile(rb"(builtin\.module|module|func\.func|//) ")


@dataclass(frozen=True)
class OnnxFile:
    """A model whose large external data is in memory only while it is imported."""

    model: onnx.ModelProto
    path: Path
    left_digest: bytes | None
    """Of the external data that `model` lacks, if there is any."""

    @staticmethod
    def parse(data: bytes, path: Path) -> "OnnxFile":
        extents = find_external_data(model := parse_without_external_data(data, path), path)
        if sum(each.length for each in extents) >= LEAST_LEFT_BYTES:
            return OnnxFile(model, path.absolute(), external_digest(extents, path))
        load_external_data(extents, path)
        return OnnxFile(model, path.absolute(), None)

    @property
    def graph(self) -> onnx.GraphProto:
        return self.model.graph

    def whole(self) -> onnx.ModelProto:
        if self.left_digest is None:
            return self.model
        extents = find_external_data(model := deepcopy(self.model), self.path)
        load_external_data(extents, self.path)
        if external_digest(extents, self.path) != self.left_digest:
            raise ModelError(
                f"the external data of {self.path} has changed since it was first read"
            )
        return model


def parse_onnx(data: bytes, path: Path) -> onnx.ModelProto:
    """The model in `data`, with the external data that lies beside `path`."""
    model = parse_without_external_data(data, path)
    load_external_data(find_external_data(model, path), path)
    return model


def external_files(data: bytes, path: Path) -> list[Path]:
    """The other files that `parse_onnx` would read."""
    return [
        path.parent / location
        for location in external_locations(parse_without_external_data(data, path))
    ]


def parse_without_external_data(data: bytes, path: Path) -> onnx.ModelProto:
    refuse_placeholder(path, data)
    if _IR_TEXT.match(data):
        raise ModelError(f"{path} is not an ONNX model; if it is IR text, name it *.mlir")
    if data[4:8] == b"TFL3":
        raise ModelError(f"{path} is not an ONNX model, but a TFLite one")
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise ModelError(f"{path} is nested too deeply") from None
        raise ModelError(f"{path} is not an ONNX model, or is cut short") from None
    if not model.HasField("graph"):
        raise ModelError(f"{path} is not an ONNX model: it holds no graph")
    return model
