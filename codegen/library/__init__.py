"""A model as a standalone library: one object with its code, its weights and a C interface."""

from qnnc.codegen.architectures import find_architecture
from qnnc.codegen.library.constants import bytes_constant
from qnnc.codegen.library.cpu_check import cpu_check, raw_functions
from qnnc.codegen.library.description import describe, describe_types
from qnnc.codegen.library.interface import Interface
from qnnc.codegen.library.steering import plan_ir
from qnnc.codegen.library.stream import stream_ir
from qnnc.codegen.machine_code import library_object, read_ir
from qnnc.codegen.targets import Target
from qnnc.errors import UnsupportedError

# Position-independent code reaches 2 GiB, and the program around it needs some of that.
MAX_WEIGHT_BYTES = 1900 * 2**20


def standalone_object(
    llvm_ir: str, weights: bytes | memoryview, interface: Interface, target: Target
) -> bytes:
    if len(weights) > MAX_WEIGHT_BYTES:
        raise UnsupportedError(
            f"a library holds at most {MAX_WEIGHT_BYTES:,} bytes of weights, and this model has "
            f"{len(weights):,}; save it as a .qnnc file"
        )
    api = [
        *describe_types(interface),
        read_ir("qnnc.codegen.library", "api.ll", target),
        describe(interface, target),
        *plan_ir(interface, target),
        *stream_ir(interface, target),
        cpu_check(target),
        f"attributes #0 = {{ nounwind {find_architecture(target.architecture).baseline} }}",
    ]
    verbatim = [bytes_constant("@qnnc.weights", weights, "", 128), *raw_functions(target)]
    return library_object(llvm_ir, "\n".join(api), verbatim, interface.prefix, target)
