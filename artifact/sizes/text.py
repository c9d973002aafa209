"""Sizes and conditions as files store them, and as messages name them."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from qnnc.artifact.sizes.algebra import (
    OR_0,
    Size,
    SizeNeeded,
    evaluate,
    negative_terms,
    symbol,
    symbols_of,
)
from qnnc.errors import ModelError

_OPERATORS: dict[type[ast.AST], Callable[[Any, Any], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.LtE: lambda smaller, larger: larger - smaller,
}


@lru_cache(maxsize=1024)
def parse_size(text: str) -> int:
    """Reads what `str` and `spell_condition` write."""

    def read(node: ast.expr) -> int:
        match node:
            case ast.Name(name) | ast.Constant(str(name)):
                return symbol(name)
            case ast.Constant(int(value)):
                return value
            case ast.UnaryOp(ast.USub(), operand):
                return -read(operand)
            case ast.BinOp(lhs, op, rhs) | ast.Compare(lhs, [op], [rhs]):
                return _OPERATORS[type(op)](read(lhs), read(rhs))
        raise ValueError

    try:
        return read(ast.parse(text.strip(), mode="eval").body)
    except (RecursionError, MemoryError):  # Python's parser raises either
        raise ModelError(f"the size {text[:100]!r} is nested too deeply") from None
    except (SyntaxError, ValueError, KeyError, ZeroDivisionError, SizeNeeded):
        raise ModelError(f"{text[:100]!r} is not a size such as '2 * batch + 1'") from None


def unmarked(size: int) -> int:
    """With the names that users see. It can still be evaluated, but no longer compared."""
    return evaluate(size, {name: symbol(name.removesuffix(OR_0)) for name in symbols_of(size)})


def spell_condition(condition: int) -> str:
    smaller = -negative_terms(condition)
    return f"{smaller} <= {condition + smaller}"


def with_places(message: str, shapes: Mapping[str, Sequence[int | str]]) -> str:
    """Says where among the inputs' shapes each symbol in a message is. Exporters make up names."""
    places: dict[str, str] = {}
    for input, shape in shapes.items():
        for axis, size in enumerate(shape):
            if isinstance(name := size.name if isinstance(size, Size) else size, str):
                places.setdefault(name, f"{name!r} is axis {axis} of input {input!r}")
    missing = [
        place
        for name, place in places.items()
        if place not in message and re.search(rf"(?<![\w/]){re.escape(name)}(?![\w/])", message)
    ]
    return f"{message}, where {' and '.join(missing)}" if missing else message


@contextmanager
def placing_symbols(shapes: Mapping[str, Sequence[int | str]]) -> Iterator[None]:
    """Gives an error's message `with_places`."""
    try:
        yield
    except ModelError as error:
        if (message := with_places(str(error), shapes)) != str(error):
            error.args = (message,)
        raise
