"""Which of an artifact's members runs here."""

from collections.abc import Callable

from qnnc.artifact import Artifact
from qnnc.artifact.systems import system_name
from qnnc.errors import TargetError


def named_members(artifact: Artifact, target: str | None) -> list[int]:
    """The places of those that `target` names. None and `host` name all."""
    names = {name.strip() for name in (target or "host").split(",")}
    places = [
        place
        for place, each in enumerate(artifact.members)
        if names & {"host", each.target, f"{each.target}-{system_name(each.triple)}"}
    ]
    if not places:
        raise TargetError(f"the model is compiled for {target_list(artifact)}, not {target}")
    return places


def choose_member(
    artifact: Artifact, target: str | None, why_not_here: Callable[[int], str | None]
) -> int:
    """The place of the first that is named, and runs here."""
    reasons = []
    for place in named_members(artifact, target):
        if (reason := why_not_here(place)) is None:
            return place
        reasons.append(f"{artifact.members[place].target} cannot run here: {reason}")
    raise TargetError(f"a model for {'; and one for '.join(reasons)}")


def target_list(artifact: Artifact) -> str:
    """As `--target` takes it."""
    return ",".join(each.target for each in artifact.members)
