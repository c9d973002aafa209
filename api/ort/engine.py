"""What a session runs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from qnnc.loader import load
from qnnc.ort.descriptions import ModelMetadata, NodeArg
from qnnc.ort.options import SessionOptions
from qnnc.runtime.files import StrPath


class Engine(ABC):
    inputs: Sequence[NodeArg]
    outputs: Sequence[NodeArg]
    overridable: Sequence[NodeArg] = ()
    """The inputs that have a default."""
    metadata: ModelMetadata

    @abstractmethod
    def run(self, feeds: dict[str, Any]) -> list[NDArray[Any]]:
        """All the outputs. No input is missing."""


class LoadedEngine(Engine):
    """A model that is compiled already."""

    def __init__(self, path: StrPath, options: SessionOptions) -> None:
        self._model = load(path, threads=options.threads)
        self.inputs = [*map(NodeArg.of, self._model.inputs)]
        self.outputs = [*map(NodeArg.of, self._model.outputs)]
        self.metadata = ModelMetadata()

    def run(self, feeds: dict[str, Any]) -> list[NDArray[Any]]:
        return self._model.run(feeds)
