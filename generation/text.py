"""From a prompt to tokens, and from tokens to text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from qnnc.errors import InputError, ModelError, QnncError
from qnnc.generation.folder import Folder

Prompt = str | Sequence[Mapping[str, Any]]
"""What a user says, or a chat's messages, each with a `role` and a `content`."""

_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"


class Text:
    def __init__(self, folder: Folder) -> None:
        try:
            from tokenizers import Tokenizer

            from qnnc.generation.chat_template import render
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
        template = folder.chat_template()
        self._as_chat = partial(render, template, folder=folder) if template else None
        named = self._tokenizer.token_to_id(folder.special_tokens["eos_token"])
        self.last_tokens = folder.last_tokens | ({named} - {None})
        """Those that end a text."""

    def encode(self, prompt: Prompt, chat: bool) -> list[int]:
        """With `chat`, it goes through the chat template if there is one."""
        as_chat = self._as_chat if chat else None
        text = as_chat(prompt) if as_chat and prompt != "" else prompt
        if not isinstance(text, str):
            raise InputError("without a chat template, the prompt must be a string")
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InputError("the prompt is not valid Unicode") from None
        # A template writes the special tokens itself.
        if not (tokens := self._tokenizer.encode(text, add_special_tokens=not as_chat).ids):
            raise InputError("the prompt is empty")
        return tokens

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
