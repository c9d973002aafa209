"""A folder's chat template, with the settings and names that transformers gives it."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import NoReturn, TypeGuard

from jinja2.ext import Extension, loopcontrols
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from qnnc.errors import InputError, ModelError
from qnnc.generation.folder import Folder


def render(template: str, prompt: object, folder: Folder) -> str:
    """The text that asks for an answer to a user's message, or to a chat's messages."""
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    if not _is_chat(messages):
        raise InputError("the prompt must be a string, or dicts with a role and a content")
    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag]
    )
    jinja.filters["tojson"] = partial(json.dumps, ensure_ascii=False)
    try:
        return jinja.from_string(template).render(
            messages=messages,
            tools=None,
            documents=None,
            add_generation_prompt=True,
            raise_exception=_refuse,
            strftime_now=datetime.now().strftime,
            **folder.special_tokens,
        )
    except InputError:
        raise
    except Exception as error:  # a template is a program, and may raise anything
        if not all(isinstance(each["content"], str) for each in messages):
            raise InputError(
                f"the chat template cannot take content other than text: {error}"
            ) from None
        raise ModelError(f"the chat template in {folder.path} failed: {error}") from None


def _is_chat(messages: object) -> TypeGuard[Sequence[Mapping[str, object]]]:
    if not messages or not isinstance(messages, Sequence):
        return False
    return all(isinstance(n, Mapping) and {"role", "content"} <= n.keys() for n in messages)


def _refuse(reason: str) -> NoReturn:
    raise InputError(f"the chat template refuses the prompt: {reason}")


class _GenerationTag(Extension):
    """It marks the model's own words for training. Here it stands for what it encloses."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)
