"""A native model that holds code for several CPUs."""

from contextlib import suppress
from typing import Any

from qnnc.artifact import Artifact, aligned
from qnnc.artifact.host import why_not_here
from qnnc.errors import TargetError
from qnnc.runtime.files import StrPath
from qnnc.runtime.fleet import choose_member, named_members
from qnnc.runtime.native_model import NativeModel
from qnnc.runtime.qnnc_file import write_artifact


class FleetModel(NativeModel):
    """It runs one member's code, and saves and pickles them all."""

    def __init__(self, fleet: Artifact, threads: int | None, target: str | None = None) -> None:
        place = named_members(fleet, target)[0]
        with suppress(TargetError):  # one for other CPUs can still be saved
            place = runnable_member(fleet, target)
        super().__init__(fleet.members[place], threads)
        self._fleet, self._named_target = fleet, target

    def __setstate__(self, state: dict[str, Any]) -> None:
        """It chooses again, since this may be another CPU."""
        vars(self).update(state)
        fleet = Artifact.of_members(self._fleet.members, aligned(self._fleet.weights))
        FleetModel.__init__(self, fleet, self._chosen_threads, self._named_target)

    def _write(self, path: StrPath) -> None:
        write_artifact(self._fleet, path)


def runnable_member(artifact: Artifact, target: str | None) -> int:
    members = artifact.members
    return choose_member(
        artifact, target, lambda place: why_not_here(members[place].triple, members[place].features)
    )


def native_model(artifact: Artifact, threads: int | None, target: str | None = None) -> NativeModel:
    if artifact.fallbacks:
        return FleetModel(artifact, threads, target)
    return NativeModel(artifact, threads)
