"""`qnnc.load`."""

from qnnc.codegen.targets import GPU_TARGETS, architecture_of, why_not_here
from qnnc.errors import TargetError
from qnnc.runtime.artifact import Artifact
from qnnc.runtime.files import StrPath
from qnnc.runtime.model import Model
from qnnc.runtime.native import NativeModel


def load(path: StrPath, *, threads: int | None = None, emulate: bool = False) -> Model:
    """Load a model that `Model.save` wrote. It holds native code: trust it like a library.

    Args:
        threads: by default, one for each CPU that this process may use.
        emulate: run an Arm or Hexagon model under qemu, and a GPU's model without the GPU.
    """
    artifact = Artifact.read(path)
    if artifact.target in GPU_TARGETS:
        from qnnc.runtime.gpu.model import GpuModel  # as below

        gpu_model = GpuModel(artifact, emulate)
        gpu_model.open()
        return gpu_model
    if emulate:
        # Here, so that an ordinary load does not pay for importing it.
        from qnnc.runtime.emulation import emulated_model

        return emulated_model(artifact, None, threads)
    if reason := why_not_here(artifact.triple, artifact.features):
        is_x86 = architecture_of(artifact.triple) == "x86_64"
        emulating = "" if is_x86 else ", or check its results with --emulate or emulate=True"
        raise TargetError(
            f"a model for {artifact.target} cannot run here: {reason}; "
            f"compile it for another target{emulating}"
        )
    model = NativeModel(artifact, threads)
    model.link()
    return model
