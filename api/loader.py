"""`qnnc.load`."""

from qnnc.artifact.host import architecture_of, why_not_here
from qnnc.codegen.targets import GPU_TARGETS
from qnnc.errors import TargetError
from qnnc.runtime.files import StrPath
from qnnc.runtime.model import Model
from qnnc.runtime.native_model import NativeModel
from qnnc.runtime.qnnc_file import read_artifact


def load(path: StrPath, *, threads: int | None = None, emulate: bool = False) -> Model:
    """Load a model that `Model.save` wrote. It holds native code: trust it like a library.

    Args:
        threads: by default, one for each CPU that this process may use.
        emulate: run an Arm or Hexagon model under qemu, and a GPU's model without the GPU.
    """
    artifact = read_artifact(path)
    if artifact.target in GPU_TARGETS:
        from qnnc.runtime.gpu.model import GpuModel  # as below

        gpu_model = GpuModel(artifact, emulate)
        gpu_model.open()
        return gpu_model
    if emulate:
        # Here, so that an ordinary load does not pay for importing it.
        from qnnc.driver.emulation import emulated_model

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
