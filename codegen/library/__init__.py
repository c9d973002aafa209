"""A model as a standalone library: one object with its code, its weights and a C interface."""

from collections.abc import Sequence
from typing import NamedTuple

from qnnc.codegen.architectures import find_architecture
from qnnc.codegen.library.constants import bytes_constant
from qnnc.codegen.library.cpu_check import cpu_check, raw_functions
from qnnc.codegen.library.description import describe, describe_types
from qnnc.codegen.library.front import front_ir, scopes_for
from qnnc.codegen.library.interface import Interface
from qnnc.codegen.library.steering import plan_ir
from qnnc.codegen.library.stream import stream_ir
from qnnc.codegen.machine_code import LibraryMember, library_object, read_ir
from qnnc.codegen.targets import Target
from qnnc.errors import UnsupportedError

# Position-independent code reaches 2 GiB, and the program around it needs some of that.
MAX_WEIGHT_BYTES = 1900 * 2**20


class Build(NamedTuple):
    """The model for one of a library's targets."""

    llvm_ir: str
    interface: Interface
    target: Target


def standalone_object(
    builds: Sequence[Build], weights: bytes | memoryview, description: bytes
) -> bytes:
    """The builds share the weights. `description` is for `qnnc.load`."""
    if len(weights) > MAX_WEIGHT_BYTES:
        raise UnsupportedError(
            f"a library holds at most {MAX_WEIGHT_BYTES:,} bytes of weights, and this model has "
            f"{len(weights):,}; save it as a .qnnc file"
        )
    scopes, (_, interface, target) = scopes_for(len(builds)), builds[0]
    members = [
        LibraryMember(each.llvm_ir, _api(each.interface, each.target), each.target, scope)
        for each, scope in zip(builds, scopes, strict=True)
    ]
    front = _for_any_cpu(front_ir(scopes, members[0].api, target), target)
    verbatim = [
        bytes_constant("@qnnc.description", description + b"\0", ""),
        bytes_constant("@qnnc.weights", weights, "", 128),
        *raw_functions(target),
    ]
    return library_object(members, front, verbatim, interface.prefix)


def _api(interface: Interface, target: Target) -> str:
    lines = [
        *describe_types(interface),
        read_ir("qnnc.codegen.library", "api.ll", target),
        describe(interface, target),
        *plan_ir(interface, target),
        *stream_ir(interface, target),
        cpu_check(target),
    ]
    return _for_any_cpu(lines, target)


def _for_any_cpu(lines: list[str], target: Target) -> str:
    baseline = find_architecture(target.architecture).baseline
    return "\n".join([*lines, f"attributes #0 = {{ nounwind {baseline} }}"])
