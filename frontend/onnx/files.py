"""Reading an ONNX file."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx.checker import ValidationError

from qnnc.errors import ModelError

_LFS_POINTER = b"version https://git-lfs"


def parse_onnx(data: bytes, path: Path) -> onnx.ModelProto:
    """The model in `data`, with the external data that lies beside `path`."""
    if not data:
        raise ModelError(f"{path} is empty")
    if data.startswith(_LFS_POINTER):
        raise ModelError(f"{path} is a Git LFS pointer; fetch the model with `git lfs pull`")
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError:
        raise ModelError(f"{path} is not an ONNX model, or is cut short") from None
    if not model.HasField("graph"):
        raise ModelError(f"{path} is not an ONNX model: it holds no graph")
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, ValidationError) as error:
        raise ModelError(f"cannot read the external data of {path}: {error}") from None
    return model
