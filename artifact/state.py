"""Which of a model's outputs a stream feeds back to which inputs, and how those start."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact.tensor_spec import TensorSpec
from qnnc.errors import InputError

PAST, _PRESENT = "past_key_values.", "present."
VARIABLE, NEXT_VARIABLE = "qnnc.variable.", "qnnc.next_variable."
"""With a number, these name the inputs and outputs that a model's own variables become."""


class Carried(NamedTuple):
    input: int
    output: int
    start: tuple[int | str, ...]
    """Its first shape. A string is a symbol of an input that the caller gives."""


def fresh_variables(inputs: Sequence[TensorSpec]) -> dict[str, NDArray[Any]]:
    """As a run outside a stream has them."""
    variables = (spec for spec in inputs if spec.name.startswith(VARIABLE))
    return {each.name: np.zeros([*map(int, each.shape)], each.dtype) for each in variables}


def carried_state(
    inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], state: Mapping[str, str] | None
) -> list[Carried]:
    """In the order of the inputs: what `state` names, any variables, and any cache."""
    input_names, output_names = ([spec.name for spec in each] for each in (inputs, outputs))
    pairs = _checked_names({} if state is None else state, input_names, output_names)
    named = {spec.name: spec for spec in outputs if spec.name not in pairs.values()}
    for spec in inputs:
        present = named.get(_PRESENT + spec.name.removeprefix(PAST))
        if spec.name.startswith(PAST) and present and _are_alike(spec, present):
            pairs.setdefault(spec.name, present.name)
        following = NEXT_VARIABLE + spec.name.removeprefix(VARIABLE)
        if spec.name.startswith(VARIABLE) and following in named:
            pairs.setdefault(spec.name, following)

    given = [spec for spec in inputs if spec.name not in pairs]
    carried: list[Carried] = []
    for index, spec in enumerate(inputs):
        if spec.name in pairs:
            output = output_names.index(pairs[spec.name])
            if not _are_alike(spec, outputs[output]):
                raise InputError(f"output {outputs[output]} cannot be the state for input {spec}")
            carried.append(Carried(index, output, _start(spec, outputs[output], given)))
    return carried


def _checked_names(state: object, inputs: list[str], outputs: list[str]) -> dict[str, str]:
    if not isinstance(state, Mapping):
        raise InputError(
            f"state must be a dict from input names to output names, not {type(state).__name__}"
        )
    for name, source in state.items():
        is_swapped = name in outputs and source in inputs
        hint = "; each key is an input, and its value an output" if is_swapped else ""
        for kind, wanted, names in (("input", name, inputs), ("output", source, outputs)):
            if wanted not in names:
                raise InputError(f"state names the {kind} {wanted!r}, not one of {names}{hint}")
        if list(state.values()).count(source) > 1:
            raise InputError(f"state gives the output {source!r} to more than one input")
    return dict(state)


def _are_alike(input: TensorSpec, output: TensorSpec) -> bool:
    sizes = zip(input.shape, output.shape, strict=False)
    return (
        input.dtype == output.dtype
        and len(input.shape) == len(output.shape)
        and all(str in (type(ours), type(theirs)) or ours == theirs for ours, theirs in sizes)
    )


def _start(
    input: TensorSpec, output: TensorSpec, given: Sequence[TensorSpec]
) -> tuple[int | str, ...]:
    tied = {size for spec in given for size in spec.shape}
    batch = next((size for spec in given for size in spec.shape[:1] if isinstance(size, str)), 0)

    def first(size: int | str, later: int | str) -> int | str:
        if not isinstance(size, str) or size in tied:
            return size
        # Files often leave a state's batch unnamed. Unlike a cache's length, it never grows.
        return batch if later in (size, batch) else 0

    return tuple(map(first, input.shape, output.shape))
