"""`qnnc.load`. A library must load with NumPy alone, so all else is imported where it is used."""

from qnnc.artifact import Artifact
from qnnc.errors import TargetError
from qnnc.installation import needing_compiler
from qnnc.runtime.files import StrPath
from qnnc.runtime.fleet import named_members
from qnnc.runtime.library_file import Library, is_library
from qnnc.runtime.library_model import LibraryModel
from qnnc.runtime.model import Model


def load(
    path: StrPath, *, threads: int | None = None, emulate: bool = False, target: str | None = None
) -> Model:
    """Load a `.qnnc` file, or a shared library that qnnc wrote. Trust it as native code.

    Args:
        threads: by default, one for each CPU that this process may use.
        emulate: run an Arm or Hexagon model under qemu, and a GPU's model without the GPU.
        target: one of the file's targets. By default it is the first that this CPU runs.
    """
    if is_library(path):
        if emulate:
            raise TargetError(f"{path} is a library, and only a .qnnc file can be emulated")
        return LibraryModel(Library.read(path), threads, target)
    from qnnc.runtime.qnnc_file import read_artifact

    artifact = read_artifact(path)
    with needing_compiler("a .qnnc file"):
        return _model(artifact, threads, emulate, target)


def _model(artifact: Artifact, threads: int | None, emulate: bool, target: str | None) -> Model:
    from qnnc.artifact.host import architecture_of
    from qnnc.codegen.targets import GPU_TARGETS
    from qnnc.runtime.fleet_model import native_model, runnable_member

    first = artifact.members[named_members(artifact, target)[0]]
    if first.target in GPU_TARGETS:
        from qnnc.runtime.gpu.model import GpuModel

        gpu_model = GpuModel(first, emulate)
        gpu_model.open()
        return gpu_model
    if emulate:
        from qnnc.driver.emulation import emulated_model

        return emulated_model(first, None, threads)
    try:
        runnable_member(artifact, target)
    except TargetError as error:
        is_x86 = architecture_of(first.triple) == "x86_64"
        emulating = "" if is_x86 else ", or check its results with --emulate or emulate=True"
        raise TargetError(f"{error}; compile it for another target{emulating}") from None
    model = native_model(artifact, threads, target)
    model.link()
    return model
