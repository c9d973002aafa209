"""A decoder's folder, as onnxruntime-genai or Optimum writes it."""

import json
import os
from pathlib import Path
from typing import Any, TypeVar

from qnnc.artifact.placeholders import refuse_placeholder
from qnnc.errors import ModelError
from qnnc.runtime.files import StrPath, reading

T = TypeVar("T")

_GENAI, _TOKENIZER = "genai_config.json", "tokenizer_config.json"
_SPECIAL_TOKENS = "bos_token", "eos_token", "pad_token", "unk_token"
_USUAL_GRAPHS = ("model.onnx", "decoder_model_merged.onnx")


class Folder:
    def __init__(self, path: StrPath) -> None:
        """`path` is the folder, or one graph in it or in its folder `onnx`."""
        path, self._parsed = Path(path), dict[str, Any]()
        if not os.path.exists(path):  # noqa: PTH110, since `Path` raises for a long name
            raise ModelError(f"{path} does not exist")
        self.path = path if path.is_dir() else path.parent
        if self.path.absolute().name == "onnx" and not self.has("tokenizer.json"):
            self.path = self.path.absolute().parent
        self.graph = self._graph() if path.is_dir() else path
        self.context = (
            self.setting(_GENAI, "model.context_length", int)
            or self.setting("config.json", "max_position_embeddings", int)
            or self.setting("config.json", "n_positions", int)
        )
        """The most tokens that a sequence may have, if the folder says."""
        self.last_tokens = {
            *self._tokens(_GENAI, "model.eos_token_id"),
            *self._tokens("generation_config.json", "eos_token_id"),
            *self._tokens("config.json", "eos_token_id"),
        }
        """Those that end a text."""
        self.special_tokens = {name: self._special_token(name) for name in _SPECIAL_TOKENS}
        """Their texts, by the names that a chat template uses."""

    def chat_template(self) -> str | None:
        if self.has("chat_template.jinja"):
            return self.text("chat_template.jinja")
        found: Any = self.setting(_TOKENIZER, "chat_template", str, list)
        if not isinstance(found, list):
            return found
        named = (each for each in found if isinstance(each, dict) and each.get("name") == "default")
        return next((each.get("template") for each in named), None)

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def text(self, name: str) -> str:
        with reading(self.path / name, ModelError) as file:
            data = file.read()
        refuse_placeholder(self.path / name, data)
        try:
            return data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ModelError(f"{self.path / name} is not UTF-8 text") from None

    def setting(self, name: str, keys: str, *kinds: type[T]) -> T | None:
        """From a JSON file, by keys with dots between them. None if it or the file is missing."""
        if name not in self._parsed:
            try:
                self._parsed[name] = json.loads(self.text(name)) if self.has(name) else {}
            except (ValueError, RecursionError) as error:
                raise ModelError(f"{self.path / name} is not valid JSON: {error}") from None
        found = self._parsed[name]
        for key in keys.split("."):
            found = found.get(key) if isinstance(found, dict) else None
        if found is not None and not isinstance(found, kinds):
            wanted = " or ".join(kind.__name__ for kind in kinds)
            raise ModelError(f"{self.path / name}: {keys} must be of type {wanted}, not {found!r}")
        return found

    def _special_token(self, name: str) -> str:
        content = self.setting(_TOKENIZER, f"{name}.content", str)
        return content or self.setting(_TOKENIZER, name, str) or ""

    def _tokens(self, name: str, keys: str) -> list[int]:
        found: Any = self.setting(name, keys, int, list)
        listed = [found] if isinstance(found, int) else found or []
        if not all(isinstance(each, int) for each in listed):
            raise ModelError(f"{self.path / name}: {keys} must hold integers, not {found!r}")
        return listed

    def _graph(self) -> Path:
        if name := self.setting(_GENAI, "model.decoder.filename", str):
            return self.path / name
        graphs = [*sorted(self.path.glob("*.onnx")), *sorted(self.path.glob("onnx/*.onnx"))]
        usual = [each for each in graphs if each.name in _USUAL_GRAPHS]
        if usual or len(graphs) == 1:
            return (usual or graphs)[0]
        if not graphs:
            raise ModelError(f"{self.path} has no .onnx file")
        names = ", ".join(str(each.relative_to(self.path)) for each in graphs)
        raise ModelError(f"{self.path} has several graphs; give the path of one: {names}")
