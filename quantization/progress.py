"""Progress bars, which appear only if standard error is a terminal."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

_T = TypeVar("_T")


def progress(items: Iterable[_T], title: str, unit: str, total: int | None = None) -> "tqdm[_T]":
    """Use it in a `with`, so that an error's message starts on a line of its own."""
    return tqdm(items, title, total, leave=False, unit=unit, disable=None)
