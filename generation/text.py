"""From a prompt to tokens, and from tokens to text. This alone needs the `generate` extra."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NoReturn

from qnnc.errors import InputError, ModelError, QnncError
from qnnc.generation.folder import Folder

Prompt = str | Sequence[Mapping[str, Any]]
"""What a user says, or a chat's messages, each with a `role` and a `content`."""

_CONFIG = "tokenizer_config.json"
_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"


class Text:
    def __init__(self, folder: Folder) -> None:
        try:
            from jinja2.sandbox import ImmutableSandboxedEnvironment
            from tokenizers import Tokenizer
        except ImportError as error:
            raise QnncError(
                f"a decoder needs the package {error.name}: pip install 'qnnc[generate]'"
            ) from None
        source = folder.text("tokenizer.json")
        try:
            self._tokenizer = Tokenizer.from_str(source)
        except Exception as error:  # the library raises nothing narrower
            raise ModelError(f"{folder.path / 'tokenizer.json'} is not valid: {error}") from None
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._template = _chat_template(folder)
        # Templates are written for these settings and names, which are those of transformers.
        self._jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        self._jinja.filters["tojson"] = partial(json.dumps, ensure_ascii=False)
        self._names: dict[str, Any] = {
            "add_generation_prompt": True,
            "raise_exception": _refuse,
            "strftime_now": lambda format: datetime.now().strftime(format),
        }
        for name in ("bos_token", "eos_token", "pad_token", "unk_token"):
            token = folder.setting(_CONFIG, f"{name}.content", str)
            self._names[name] = token or folder.setting(_CONFIG, name, str) or ""
        self.last_tokens = folder.last_tokens | (
            {self._tokenizer.token_to_id(self._names["eos_token"])} - {None}
        )

    def encode(self, prompt: Prompt, chat: bool) -> list[int]:
        """With `chat`, it goes through the chat template if there is one."""
        template = self._template if chat else None
        text = prompt if template is None else self._render(template, prompt)
        if not isinstance(text, str):
            raise InputError("without a chat template, the prompt must be a string")
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InputError("the prompt is not valid Unicode") from None
        return self._tokenizer.encode(text, add_special_tokens=template is None).ids

    def _render(self, template: str, prompt: Prompt) -> str:
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        if not isinstance(messages, Sequence) or not all(
            isinstance(each, Mapping) and "role" in each for each in messages
        ):
            raise InputError("the prompt must be a string, or dicts with a role and a content")
        try:
            return self._jinja.from_string(template).render(messages=messages, **self._names)
        except InputError:
            raise
        except Exception as error:  # a template is a program, and may raise anything
            raise ModelError(f"the chat template failed: {error}") from None

    def decode(self, tokens: Iterable[int], before: Sequence[int]) -> Iterator[str]:
        """Each piece as soon as its characters are whole.

        A token's text depends on what it follows, so each is decoded after the piece before it.
        """
        shown, pending, piece = list(before), list[int](), ""
        for token in tokens:
            pending.append(token)
            known, text = map(self._tokenizer.decode, (shown, shown + pending))
            if (piece := text[len(known) :]) and not piece.endswith(_INCOMPLETE):
                yield piece
                shown, pending, piece = pending, [], ""
        if piece:
            yield piece


def _chat_template(folder: Folder) -> str | None:
    if folder.has("chat_template.jinja"):
        return folder.text("chat_template.jinja")
    found: Any = folder.setting(_CONFIG, "chat_template", str, list)
    if not isinstance(found, list):
        return found
    named = (each for each in found if isinstance(each, dict) and each.get("name") == "default")
    return next((each.get("template") for each in named), None)


def _refuse(reason: str) -> NoReturn:
    raise InputError(f"the chat template refuses the prompt: {reason}")
