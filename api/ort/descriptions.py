"""What a session says about its model, in ONNX Runtime's words."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qnnc.artifact.tensor_spec import TensorSpec

# By ONNX's numbers for them.
ELEMENT_TYPES: dict[int, np.dtype[Any]] = {
    code: np.dtype(name)
    for code, name in {
        1: "float32",
        2: "uint8",
        3: "int8",
        4: "uint16",
        5: "int16",
        6: "int32",
        7: "int64",
        9: "bool",
        10: "float16",
        11: "float64",
        12: "uint32",
        13: "uint64",
    }.items()
}


def type_name(dtype: np.dtype[Any]) -> str:
    name = {"float32": "float", "float64": "double"}.get(dtype.name, dtype.name)
    return f"tensor({name})"


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    sizes: tuple[int | str | None, ...]
    """None for a size that has no name."""

    @staticmethod
    def of(spec: TensorSpec) -> "NodeArg":
        return NodeArg(spec.name, type_name(spec.dtype), spec.shape)

    @property
    def shape(self) -> list[Any]:
        """A new list, since callers change it."""
        return list(self.sizes)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


@dataclass
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    graph_description: str = ""
    domain: str = ""
    description: str = ""
    version: int = 2**63 - 1
    """The default is what ONNX Runtime says of a file that has none."""
    custom_metadata_map: dict[str, str] = field(default_factory=dict)
