"""An artifact's fields as JSON, which describe it in a `.qnnc` file and in a library."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact import Artifact
from qnnc.artifact.index_ranges import IndexRange
from qnnc.artifact.steering import Decided, Steering
from qnnc.artifact.tensor_spec import TensorSpec
from qnnc.errors import ModelError


def to_header(artifact: Artifact) -> dict[str, Any]:
    optional = {
        "conditions": artifact.conditions,
        "index_ranges": artifact.index_ranges,
        "steering": artifact.steering and asdict(artifact.steering),
        "may_be_0": artifact.may_be_0,
        "fallbacks": [*map(to_header, artifact.fallbacks)],
    }
    return {
        "target": artifact.target,
        "triple": artifact.triple,
        "features": artifact.features,
        "instruction": artifact.instruction,
        "inputs": [_spec_to_json(spec) for spec in artifact.inputs],
        "outputs": [_spec_to_json(spec) for spec in artifact.outputs],
        "arena_bytes": artifact.arena_bytes,
        "objects": [len(each) for each in artifact.objects],
        **{name: value for name, value in optional.items() if value},
    }


def from_header(fields: Any, code: bytes, weights: NDArray[np.uint8]) -> Artifact:
    """`code` has the objects of all the members, end to end. Call it within `reading_header`."""
    members = [fields, *fields.get("fallbacks", ())]
    sizes = [each.get("objects", [len(code)]) for each in members]  # version 1 has one object
    bounds = [0, *accumulate(size for each in sizes for size in each)]
    if bounds != sorted(set(bounds)) or bounds[-1] != len(code):
        raise ValueError("the sizes of the objects do not add up")
    objects = (code[start:end] for start, end in pairwise(bounds))
    found = [
        _member(each, tuple(next(objects) for _ in own), weights)
        for each, own in zip(members, sizes, strict=True)
    ]
    artifact = Artifact.of_members(found, weights)
    for each in artifact.members:
        each.sizing  # noqa: B018, so that a bad formula is found here
    return artifact


@contextmanager
def reading_header(path: object) -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError, ModelError) as error:
        raise ModelError(
            f"{path} has a header that this qnnc cannot read ({error!r:.200}); "
            "it is damaged, or from a newer release"
        ) from None


def _member(fields: Any, objects: tuple[bytes, ...], weights: NDArray[np.uint8]) -> Artifact:
    return Artifact(
        fields["target"],
        fields["triple"],
        tuple(fields["features"]),
        fields["instruction"],
        tuple(map(_spec_from_json, fields["inputs"])),
        tuple(map(_spec_from_json, fields["outputs"])),
        fields["arena_bytes"],
        objects,
        weights,
        tuple(fields.get("conditions", ())),
        tuple(IndexRange(*each) for each in fields.get("index_ranges", ())),
        _steering_from_json(**fields["steering"]) if "steering" in fields else None,
        tuple(fields.get("may_be_0", ())),
    )


def _steering_from_json(sizes: Any, checks: Any, may_not_end: bool, tied: Any = ()) -> Steering:
    decided, pairs = (
        tuple(starmap(Decided, sizes)),
        tuple((first, second) for first, second in tied),
    )
    return Steering(decided, tuple(map(tuple, checks)), may_not_end, pairs)


def _spec_to_json(spec: TensorSpec) -> dict[str, Any]:
    return {"name": spec.name, "dtype": spec.dtype.name, "shape": spec.shape}


def _spec_from_json(fields: dict[str, Any]) -> TensorSpec:
    return TensorSpec(fields["name"], np.dtype(fields["dtype"]), tuple(fields["shape"]))
