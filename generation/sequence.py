"""The tokens that a decoder has been fed, as a stream that holds their keys and values."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qnnc.artifact.state import PAST
from qnnc.errors import InputError, UnsupportedError
from qnnc.runtime.model import Model

_LONGEST_PIECE = 256
"""A run holds the activations of all its tokens."""

_INPUTS: dict[str, Callable[[int, int], ArrayLike]] = {
    "attention_mask": lambda past, total: np.ones((1, total)),
    "position_ids": lambda past, total: np.arange(past, total)[None],
    "use_cache_branch": lambda past, total: [past > 0],
    "num_logits_to_keep": lambda past, total: 1,
}
"""What a graph may take besides the tokens, from the lengths before and after a run."""


class Sequence:
    """Get one from `Decoder.start`. It serves one caller at a time."""

    def __init__(self, model: Model, context: int | None) -> None:
        if not any(spec.name.startswith(PAST) for spec in model.inputs):
            raise UnsupportedError(
                "the graph has no inputs past_key_values.*; export it with its cache"
            )
        self._stream, self._context, self._length = model.stream(), context, 0
        self._inputs = {spec.name: spec for spec in self._stream.inputs}
        outputs = {spec.name: spec for spec in self._stream.outputs}
        if unknown := sorted(self._inputs.keys() - {"input_ids", *_INPUTS}):
            raise UnsupportedError(f"a decoder has no value for the graph's input {unknown[0]!r}")
        for name, specs, rank in (("input_ids", self._inputs, 2), ("logits", outputs, 3)):
            if name not in specs or len(specs[name].shape) != rank:
                raise UnsupportedError(f"a decoder's graph must have {name!r}, with {rank} axes")
        self._logits, self._vocabulary = [*outputs].index("logits"), outputs["logits"].shape[2]

    @property
    def length(self) -> int:
        """How many tokens it has been fed."""
        return self._length

    def feed(self, tokens: Iterable[int]) -> NDArray[np.float32]:
        """Appends tokens, and returns the logits of the next. Failing appends none of them."""
        *earlier, last = self._pieces(self._checked(tokens))
        if not earlier:
            return self._run(last)
        before = self._stream.state, self._length
        try:
            for piece in earlier:
                self._run(piece)
            return self._run(last)
        except BaseException:
            self._stream.state, self._length = before
            raise

    def _checked(self, tokens: Iterable[int]) -> NDArray[Any]:
        if isinstance(tokens, str | bytes) or not np.iterable(tokens):
            raise InputError(f"tokens must be a list of integers, not {type(tokens).__name__}")
        if len(shape := getattr(tokens, "shape", ())) > 1:
            raise InputError(f"tokens must have one axis, not the shape {tuple(shape)}")
        if not (listed := list(tokens)):
            raise InputError("there must be at least one token")
        count = self._vocabulary if isinstance(self._vocabulary, int) else 2**31
        for token in listed:
            if not isinstance(token, int | np.integer) or not 0 <= token < count:
                raise InputError(f"a token must be an integer from 0 to {count - 1}, not {token!r}")
        if self._context and self._length + len(listed) > self._context:
            raise InputError(
                f"{self._length + len(listed)} tokens do not fit the context of {self._context}"
            )
        return np.array(listed, self._inputs["input_ids"].dtype)

    def _pieces(self, ids: NDArray[Any]) -> list[NDArray[Any]]:
        """A merged graph's branch for a cache was traced with one token, and may mask no others."""
        if self._inputs["input_ids"].shape[1] == 1:
            count = 1
        elif "use_cache_branch" in self._inputs:
            count = 1 if self._length else len(ids)
        else:
            count = _LONGEST_PIECE
        return [ids[start : start + count] for start in range(0, len(ids), count)]

    def _run(self, ids: NDArray[Any]) -> NDArray[np.float32]:
        total = self._length + len(ids)
        feeds = {
            name: np.asarray(_INPUTS[name](self._length, total), spec.dtype)
            for name, spec in self._inputs.items()
            if name in _INPUTS
        }
        logits = self._stream.run({"input_ids": ids[None], **feeds})[self._logits]
        self._length = total
        return logits[0, -1].astype(np.float32)
