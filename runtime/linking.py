"""Linking objects with the system's linker."""

from collections.abc import Sequence
from pathlib import Path

from qnnc.errors import TargetError
from qnnc.runtime.files import scratch_folder
from qnnc.runtime.programs import complaint, run_program


def link(linker: str, objects: Sequence[bytes], arguments: Sequence[str]) -> bytes:
    """The linked file. The arguments follow the objects."""
    with scratch_folder() as folder:
        names = [f"part{index}.o" for index in range(len(objects))]
        for name, code in zip(names, objects, strict=True):
            (folder / name).write_bytes(code)
        result = run_program([linker, "-o", "linked", *names, *arguments], folder)
        if result.returncode:
            raise TargetError(f"{Path(linker).name} failed: {complaint(result)}")
        return (folder / "linked").read_bytes()
