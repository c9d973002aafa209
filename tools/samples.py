"""The inputs that the commands give to a model: samples from a file, or random ones."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact.sizes import symbols_of
from qnnc.artifact.tensor_spec import TensorSpec
from qnnc.errors import InputError, ModelError
from qnnc.runtime.files import StrPath
from qnnc.runtime.model import Model
from qnnc.runtime.specializing_model import SpecializingModel
from qnnc.tools.npz_files import Arrays, read_inputs


def read_samples(model: Model, path: StrPath) -> list[Arrays]:
    return split_samples(model, read_inputs(path, [spec.name for spec in model.inputs]))


def split_samples(model: Model, arrays: Arrays) -> list[Arrays]:
    """The inputs of each run. Those whose batch is fixed at 1 may hold samples along axis 0."""
    counts = {
        spec.name: len(array)
        for spec in model.inputs
        if spec.shape[:1] == (1,)
        and (array := arrays.get(spec.name)) is not None
        and array.ndim
        and spec.admits((1, *array.shape[1:]))
    }
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name!r} has {count}" for name, count in counts.items())
        raise InputError(f"the inputs disagree on the number of samples: {listed}")
    if 0 in counts.values():
        raise InputError(f"input {next(iter(counts))!r} holds no samples")
    return [
        arrays | {name: arrays[name][index : index + 1] for name in counts}
        for index in range(max(counts.values(), default=1))
    ]


def join_results(model: Model, results: Sequence[Sequence[NDArray[Any]]]) -> Arrays:
    """The outputs by name. Those of several runs lie along axis 0, which is added if need be.

    Where the data decides an output's shape, each run's has a key of its own instead: `name/0`.
    """
    joined: Arrays = {}
    decided = _decided_outputs(model)
    for spec, arrays in zip(model.outputs, zip(*results, strict=True), strict=True):
        differ = len({array.shape for array in arrays}) > 1
        if len(arrays) == 1:
            joined[spec.name] = arrays[0]
        elif spec != spec.with_padding() or spec.name in decided or differ:
            joined |= {f"{spec.name}/{index}": array for index, array in enumerate(arrays)}
        elif spec.shape[:1] == (1,):
            joined[spec.name] = np.concatenate(arrays)
        else:
            joined[spec.name] = np.stack(arrays)
    return joined


def _decided_outputs(model: Model) -> set[str]:
    with suppress(ModelError):  # it has no code for all sizes
        sizing = (model.general if isinstance(model, SpecializingModel) else model).sizing
        pairs = zip(model.outputs, sizing.output_shapes, strict=False)
        return {spec.name for spec, shape in pairs if symbols_of(*shape) & {*sizing.decided}}
    return set()


def random_inputs(
    model: Model, shapes: Mapping[str, Sequence[int | None]], flag: str = "--inputs"
) -> Arrays:
    """`shapes` chooses symbolic sizes. What it gives for one input holds for the others too.

    `flag` is how the command takes real inputs.
    """
    specs = {spec.name: spec for spec in model.inputs}
    values: dict[str, int] = {}
    for name, shape in shapes.items():
        if name not in specs:
            raise InputError(
                f"unknown input {name!r}; the inputs are {', '.join(map(repr, specs))}"
            )
        spec = specs[name]
        chosen = [(ours, size) for ours, size in zip(spec.shape, shape, strict=False) if size]
        if len(shape) != len(spec.shape) or any(
            size != (values.setdefault(ours, size) if isinstance(ours, str) else ours)
            for ours, size in chosen
        ):
            spelt = "x".join(str(size or "?") for size in shape)
            raise InputError(f"the shape {spelt} contradicts input {spec}, or another --shape")
    return {name: _random_array(spec, values, flag) for name, spec in specs.items()}


def _random_array(spec: TensorSpec, values: Mapping[str, int], flag: str) -> NDArray[Any]:
    shape = [values.get(size, size) for size in spec.shape]
    if any(isinstance(size, str) for size in shape):
        raise InputError(f"input {spec} has symbolic sizes; give --shape or {flag}")
    random = np.random.default_rng(0)
    if spec.dtype.kind == "f":
        return np.asarray(random.standard_normal(shape), spec.dtype)
    # 0 and 1 are good indices into any table, such as that of a transformer's token types.
    return random.integers(0, 2 if spec.dtype.itemsize > 2 else 100, shape).astype(spec.dtype)
