"""The user's data, as one checked set of inputs after another. Files are never read whole."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qnnc.artifact.sizes import is_fixed
from qnnc.dialects.tensors import Array, DType, Shape
from qnnc.errors import InputError
from qnnc.frontend.declarations import Declaration
from qnnc.runtime.array_files import LABELS, StoredArray, open_inputs, warn_of_ignored
from qnnc.runtime.arrays import as_array, converted, is_array, require_convertible

Data = str | os.PathLike[str] | Mapping[str, Any] | Iterable[Any]

_SIDECARS = ("._", ".#")
"""What macOS and Emacs put before a file's name, for notes of their own beside it."""


class Sample(NamedTuple):
    inputs: dict[str, Array]
    labels: Array | None
    origin: str
    """How a message refers to it."""


@dataclass(frozen=True)
class _Stack:
    """An array that is read from front to back."""

    shape: Shape
    dtype: DType
    take: Callable[[int], Array]
    """The next so many elements."""

    @staticmethod
    def of(array: Array) -> "_Stack":
        rest = array.reshape(-1)

        def take(count: int) -> Array:
            nonlocal rest
            taken, rest = rest[:count], rest[count:]
            return taken

        return _Stack(array.shape, array.dtype, take)

    @staticmethod
    def in_file(stored: StoredArray) -> "_Stack":
        if stored.is_column_major:
            return _Stack.of(stored.whole())
        return _Stack(stored.shape, stored.dtype, stored.take)


class Samples:
    """It can be iterated once, because the data may be a generator."""

    def __init__(self, data: Data, inputs: Sequence[Declaration], with_labels: bool = True) -> None:
        self._data, self._inputs, self._with_labels = data, inputs, with_labels
        self._names = [name for name, _, _ in inputs]
        self._ignored: set[str] = set()
        self.total: int | None = None
        """How many there are, if that is known before they are read."""
        if isinstance(data, str | os.PathLike):
            self.total = 0
            for path in _files(Path(data)):
                with self._opened(path) as stacks:
                    self.total += self._divide(stacks, str(path), splits_batch=True)[0]
        elif not (is_array(data) or isinstance(data, Iterable)):
            raise InputError(
                "the data must be a path, arrays or an iterable of them, "
                f"not {type(data).__name__}; {self._takes()}"
            )
        elif isinstance(data, Sequence) and not is_array(data):
            self.total = len(data)

    def __iter__(self) -> Iterator[Sample]:
        is_empty = True
        for sample in self._read():
            is_empty = False
            yield sample
        if is_empty:
            where = f"{self._data} " if isinstance(self._data, str | os.PathLike) else "it "
            raise InputError(f"the data is empty: {where}holds no samples")

    def _read(self) -> Iterator[Sample]:
        data = self._data
        if isinstance(data, str | os.PathLike):
            for path in _files(Path(data)):
                with self._opened(path) as stacks:
                    yield from self._split(stacks, str(path), splits_batch=True)
        elif isinstance(data, Mapping) or is_array(data):
            yield from self._split(self._stacks(data, "the data"), "the data", splits_batch=True)
        else:
            for index, item in enumerate(data):
                origin = f"item {index} of the data"
                yield from self._split(self._stacks(item, origin), origin, splits_batch=False)

    def _stacks(self, item: object, origin: str) -> dict[str, _Stack]:
        if not isinstance(item, Mapping):
            if len(self._inputs) != 1 or not is_array(item):
                raise InputError(
                    f"{origin} must be a dict of arrays, not {type(item).__name__}; {self._takes()}"
                )
            item = {self._inputs[0][0]: item}
        return {
            name: _Stack.of(as_array(item[name], f"{origin}: input {name!r}"))
            for name in item
            if name != LABELS or self._with_labels or name in self._names
        }

    @contextmanager
    def _opened(self, path: Path) -> Iterator[dict[str, _Stack]]:
        with open_inputs(path, self._names, self._with_labels) as stored:
            warn_of_ignored(path, [name for name in stored.ignored if name not in self._ignored])
            self._ignored.update(stored.ignored)
            yield {name: _Stack.in_file(each) for name, each in stored.arrays.items()}

    def _divide(
        self, stacks: Mapping[str, _Stack], origin: str, splits_batch: bool
    ) -> tuple[int, dict[str, Shape]]:
        """How many samples the arrays hold, and each input's shape in one."""
        names = self._names
        faults = [f"unknown input {name!r}" for name in stacks if name not in (*names, LABELS)]
        faults += [f"missing input {name!r}" for name in names if name not in stacks]
        if faults:
            raise InputError(f"{origin}: {', '.join(faults)}; {self._takes()}")
        counts, shapes = dict[str, int](), dict[str, Shape]()
        for declared in self._inputs:
            name = declared[0]
            counts[name], shapes[name] = _divide_one(declared, stacks[name], origin, splits_batch)
        # An input with no batch axis, such as a threshold, may be given once for all the samples.
        stacked = {n: count for n, count in counts.items() if count != 1 or shapes[n][:1] == (1,)}
        if len(set(stacked.values())) > 1:
            listed = ", ".join(f"{name!r} has {count}" for name, count in stacked.items())
            raise InputError(f"{origin}: the inputs disagree on the number of samples: {listed}")
        return max(stacked.values(), default=1), shapes

    def _split(
        self, stacks: Mapping[str, _Stack], origin: str, splits_batch: bool
    ) -> Iterator[Sample]:
        count, shapes = self._divide(stacks, origin, splits_batch)
        labels = None if LABELS in shapes else stacks.get(LABELS)
        if labels is not None and count and prod(labels.shape) % count:
            raise InputError(f"{origin}: {count} samples have labels of shape {labels.shape}")
        inputs: dict[str, Array] = {}
        for index in range(count):
            where = origin if count == 1 else f"sample {index} of {origin}"
            inputs = dict(inputs)
            for name, dtype, _ in self._inputs:
                stack, size = stacks[name], prod(shapes[name])
                if index == 0 or prod(stack.shape) > size:
                    values = stack.take(size).reshape(shapes[name])
                    culprit = f"{where}: input {name!r}"
                    inputs[name] = _finite(converted(values, dtype, culprit), culprit)
            yield Sample(inputs, labels and labels.take(prod(labels.shape) // count), where)

    def _takes(self) -> str:
        listed = (f"{name!r} ({dtype}, shape {shape})" for name, dtype, shape in self._inputs)
        return f"the model takes {', '.join(listed)}"


def data_files(path: Path) -> list[Path]:
    """The file itself, or those of a folder."""
    if not path.is_dir():
        return [path]
    named = [*path.glob("*.npz"), *path.glob("*.npy")]
    return sorted(each for each in named if not (each.name.startswith(_SIDECARS) or each.is_dir()))


def _files(path: Path) -> list[Path]:
    if files := data_files(path):
        return files
    raise InputError(f"the data is empty: {path} has no .npz or .npy file")


def _divide_one(
    declared: Declaration, stack: _Stack, origin: str, splits_batch: bool
) -> tuple[int, Shape]:
    name, dtype, wanted = declared
    given = stack.shape
    if given[:1] == (0,):
        return 0, wanted

    def fits(shape: Shape) -> bool:
        return len(shape) == len(wanted) and all(
            theirs == ours if is_fixed(ours) else theirs > 0
            for ours, theirs in zip(wanted, shape, strict=True)
        )

    require_convertible(stack.dtype, dtype, f"{origin}: input {name!r}")
    if wanted and given:
        batch = wanted[0] if is_fixed(wanted[0]) else 1 if splits_batch else given[0]
        if batch and fits((batch, *given[1:])) and not given[0] % batch:
            return given[0] // batch, (batch, *given[1:])
    for count, shape in ((1, given), (1, (1, *given)), (given[0] if given else 1, given[1:])):
        if fits(shape):
            return count, shape
    raise InputError(
        f"{origin}: input {name!r} must have shape {wanted}, or be a stack of such, not {given}"
    )


def _finite(values: Array, culprit: str) -> Array:
    if not np.isfinite(values).all():
        raise InputError(f"{culprit} holds {'NaN' if np.isnan(values).any() else 'infinity'}")
    return values
