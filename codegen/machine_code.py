"""From LLVM IR to assembly or an object, through llvmlite."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib import resources
from typing import NamedTuple

import llvmlite.binding as llvm
from llvmlite.binding.newpassmanagers import NewPassManager

from qnnc.artifact.systems import WINDOWS
from qnnc.codegen import llvm_threads
from qnnc.codegen.architectures import find_architecture
from qnnc.codegen.llvm_ir import Part
from qnnc.codegen.targets import GpuTarget, Target
from qnnc.codegen.workers import Job, in_parallel
from qnnc.errors import ModelError, QnncError, TargetError

_API = "api."
_FULL_EFFORT = 3


def to_assembly(llvm_ir: str, target: Target) -> str:
    machine = _machine(target)
    return machine.emit_assembly(_optimize([llvm_ir, *_runtime(target)], target, machine))


def to_object(llvm_ir: str, target: Target) -> bytes:
    """A self-contained object: the model and its thread pool, needing only libc."""
    return plain_object([llvm_ir, *_runtime(target)], target)


def to_objects(
    parts: Iterable[Part], target: Target, threads: int, report: Callable[[int, int], None]
) -> tuple[bytes, ...]:
    """The same code as several objects, made in parallel."""

    def jobs() -> Iterator[Job[bytes]]:
        yield partial(_runtime_object, target)
        for text, is_plan in parts:
            # The plan has no loops to speak of, and one huge block, over which LLVM's instruction
            # selection and scheduling would take five times as long to save a tenth of it.
            yield partial(plain_object, [text], target, 0 if is_plan else _FULL_EFFORT)

    _machine(target)  # so that the options and the back ends are set before any worker starts
    return tuple(in_parallel(jobs(), threads, report))


class LibraryMember(NamedTuple):
    """What a library holds for one of its targets."""

    llvm_ir: str
    """In a fleet, each of its functions must state its CPU."""
    api: str
    target: Target
    scope: str
    """It goes before the name of all that the member defines."""


def library_object(
    members: Sequence[LibraryMember], front: str, verbatim: Sequence[str], prefix: str
) -> bytes:
    """An object whose only global symbols are the `@api.NAME`s, renamed to `prefix_NAME`.

    `verbatim` is not optimized.
    """
    target = members[0].target
    if len(members) > 1:  # what states no CPU of its own must run on any
        target = replace(target, cpu="", features=())
    machine, context = _machine(target), llvm.create_context()
    module, *others = (_member_module(each, context) for each in members)
    for each in (*others, _optimize([front], target, machine, context)):
        module.link_in(each)
    for part in verbatim:
        module.link_in(_parse(part, target, machine, context))

    values = [*module.functions, *module.global_variables]
    exported = [value for value in values if value.name.startswith(_API)]
    for value in values:
        is_private = not (value.is_declaration or value.name.startswith(_API))
        # The support functions are weak: calls to them appear only in code generation, by name.
        if is_private and value.linkage != llvm.Linkage.weak_any:
            value.linkage = llvm.Linkage.internal
            value.name = f"qnnc.{prefix}.{value.name}"  # LLVM keeps `llvm.*` for itself
    for value in exported:
        value.name = name = f"{prefix}_{value.name.removeprefix(_API)}"
        if value.name != name:
            raise QnncError(f"the C library already has a {name}; choose another prefix")
        if target.system is WINDOWS:  # where a library exports only what is marked
            value.storage_class = llvm.StorageClass.dllexport
    return machine.emit_object(module)


def _member_module(member: LibraryMember, context: llvm.ContextRef) -> llvm.ModuleRef:
    """The model and its interface are optimized apart, so that the kernels are those of
    `to_object`, and none of the target's instructions moves ahead of the CPU check.
    """
    llvm_ir, api, target, scope = member
    machine = _machine(target)
    module = _optimize([llvm_ir, *_runtime(target)], target, machine, context)
    module.link_in(_optimize([api], target, machine, context))
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration:
            value.name = scope + value.name
    return module


def plain_object(parts: Sequence[str], target: Target, effort: int = _FULL_EFFORT) -> bytes:
    """An object of these modules and nothing else."""
    machine = _machine(target, effort)
    with (_optimize if effort else _link)(parts, target, machine) as module:
        return llvm_threads.emit_object(machine, module)


@cache
def _runtime_object(target: Target) -> bytes:
    return plain_object(_runtime(target), target)


def read_ir(package: str, name: str, target: Target) -> str:
    """An IR file of qnnc's own. It may name C's `size_t` as `%size_t`."""
    text = resources.files(package).joinpath(name).read_text(encoding="utf-8")
    bits = 8 * find_architecture(target.architecture).pointer_bytes
    return text.replace("%size_t", f"i{bits}")


@cache
def _initialize_back_ends() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def _machine(target: Target, effort: int = _FULL_EFFORT) -> llvm.TargetMachine:
    _initialize_back_ends()
    try:
        backend = llvm.Target.from_triple(target.triple)
    except RuntimeError:
        raise TargetError(
            f"this build of llvmlite cannot generate code for {target.triple}"
        ) from None
    for option in find_architecture(target.architecture).llvm_options:
        llvm_threads.set_option(option)
    features = ",".join(f"+{feature}" for feature in target.features)
    # With these models an object both loads into the JIT and links into a shared library.
    return backend.create_target_machine(target.cpu, features, effort, "pic", "small")


def _runtime(target: Target) -> list[str]:
    if isinstance(target, GpuTarget):
        return []
    architecture = find_architecture(target.architecture)
    read = partial(read_ir, "qnnc.codegen", target=target)
    if architecture.has_threads:
        launcher = read("thread_pool.ll") + read(target.system.threads_file)
    else:
        launcher = read("single_thread.ll")
    return [
        launcher,
        *map(read, architecture.support_files),
        f"define linkonce_odr void @qnnc_spin_hint() {{ {architecture.spin_hint}\n ret void }}",
    ]


def _link(
    parts: Sequence[str],
    target: Target,
    machine: llvm.TargetMachine,
    context: llvm.ContextRef | None = None,
) -> llvm.ModuleRef:
    context = context or llvm.create_context()
    try:
        module = _parse(parts[0], target, machine, context)
        for part in parts[1:]:
            module.link_in(_parse(part, target, machine, context))
    except RuntimeError as error:
        raise ModelError(f"LLVM refuses the module: {str(error).strip()[:500]}") from None
    return module


def _optimize(
    parts: Sequence[str],
    target: Target,
    machine: llvm.TargetMachine,
    context: llvm.ContextRef | None = None,
) -> llvm.ModuleRef:
    module = _link(parts, target, machine, context)
    # The loops stage has already chosen the vectors and the unrolling, so a higher level takes
    # longer and gains nothing.
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_interleaving = options.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, options)
    with builder.getModulePassManager() as passes:
        llvm_threads.run_passes(passes, module, builder)
        # llvmlite's order of base classes hides this method, so closing frees nothing.
        NewPassManager._dispose(passes)
        passes.detach()
    return module


def _parse(
    llvm_ir: str, target: Target, machine: llvm.TargetMachine, context: llvm.ContextRef
) -> llvm.ModuleRef:
    module = llvm_threads.parse(llvm_ir, context)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    try:
        module.verify()
    except RuntimeError:
        module.close()  # left to the traceback, it could be freed after its context
        raise
    return module
