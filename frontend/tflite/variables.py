"""Variables, as inputs and outputs of the model that only a stream shows."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from xdsl.ir import Block, SSAValue

from qnnc.artifact.state import NEXT_VARIABLE, VARIABLE
from qnnc.dialects.base import check_tensor_type
from qnnc.dialects.tensors import BOOL, dtype_of, shape_of, tensor_type
from qnnc.errors import UnsupportedError
from qnnc.frontend.emit.emitter import Emitter
from qnnc.frontend.emit.lazy_constants import Value, known
from qnnc.frontend.tflite.graph import Tensor

_STARTED = object()


class Handle(NamedTuple):
    container: str
    name: str


@dataclass
class Variables:
    """A stream starts from zeros. For any other start, a flag among them says if one has run."""

    body: Block
    changing: set[Handle]
    """The resources that a run assigns to. The others are constants."""
    is_initializing: bool = False
    _initial: dict[Hashable, Value] = field(default_factory=dict)
    _current: dict[Hashable, SSAValue] = field(default_factory=dict)
    _flag: SSAValue | None = None

    def read(self, emitter: Emitter, key: Hashable, like: Tensor) -> Value:
        """`like` has the variable's type, and its zero point is the default value."""
        if key in self._initial and (self.is_initializing or key not in self.changing):
            return self._initial[key]
        if key not in self._current:
            self._require_top_level(emitter)
            initial = self._initial.get(key, like.zero_point)
            shape = (
                like.shape if key not in self._initial else shape_of(emitter.materialize(initial))
            )
            value = self._add(key, shape, like.dtype)
            if (array := known(initial)) is None or array.any():
                self._current[key] = emitter.select(self._started(emitter), value, initial)
        return self._current[key]

    def write(self, emitter: Emitter, key: Hashable, value: Value) -> None:
        self._require_top_level(emitter)
        if self.is_initializing:
            self._initial[key] = value
            return
        value = emitter.materialize(value)
        if key not in self._current:
            self._add(key, shape_of(value), dtype_of(value))
        if (old := self._current[key]).type != value.type:
            raise UnsupportedError(
                f"a variable must keep its type, {old.type}, not take {value.type}"
            )
        self._current[key] = value

    @property
    def input_names(self) -> list[str]:
        return [f"{VARIABLE}{number}" for number in range(len(self._current))]

    @property
    def outputs(self) -> list[tuple[str, SSAValue]]:
        return [(f"{NEXT_VARIABLE}{n}", each) for n, each in enumerate(self._current.values())]

    def _add(self, key: Hashable, shape: tuple[int, ...], dtype: np.dtype) -> SSAValue:
        check_tensor_type(type := tensor_type(shape, dtype))
        self._current[key] = self.body.insert_arg(type, len(self.body.args))
        return self._current[key]

    def _started(self, emitter: Emitter) -> SSAValue:
        if self._flag is None:
            self._flag = self._add(_STARTED, (), BOOL)
            self._current[_STARTED] = emitter.scalar(True, BOOL)
        return self._flag

    def _require_top_level(self, emitter: Emitter) -> None:
        if emitter.builder.insertion_point.block is not self.body:
            raise UnsupportedError("variables are not supported within a branch or a loop")
