"""Reading an ONNX file."""

import re
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from qnnc.artifact.placeholders import refuse_placeholder
from qnnc.errors import ModelError
from qnnc.frontend.onnx.external_data import external_locations, load_external_data

_IR_TEXT = re.compile(rb"(builtin\.module|module|func\.func|//) ")


def parse_onnx(data: bytes, path: Path) -> onnx.ModelProto:
    """The model in `data`, with the external data that lies beside `path`."""
    model = parse_without_external_data(data, path)
    load_external_data(model, path)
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
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise ModelError(f"{path} is nested too deeply") from None
        raise ModelError(f"{path} is not an ONNX model, or is cut short") from None
    if not model.HasField("graph"):
        raise ModelError(f"{path} is not an ONNX model: it holds no graph")
    return model
