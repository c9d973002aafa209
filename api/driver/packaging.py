"""Making a model from a module that has been through the pipeline."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from xdsl.ir import Attribute, Operation

from qnnc.artifact import Artifact, aligned
from qnnc.artifact.index_ranges import STRAY_INDICES
from qnnc.artifact.padded_outputs import AT_MOST, TRUE_SHAPES
from qnnc.artifact.sizes import OR_0, is_fixed, parse_size, spell_condition, unmarked
from qnnc.artifact.sizing import Sizing, spelt
from qnnc.artifact.steering import Decided, Steering
from qnnc.artifact.tensor_spec import TensorSpec
from qnnc.artifact.threads import thread_count
from qnnc.codegen.llvm_ir import to_llvm_parts
from qnnc.codegen.machine_code import to_objects
from qnnc.codegen.targets import GpuTarget, Target
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import dtype_of, shape_of
from qnnc.driver.progress import report
from qnnc.lowering.ir.size_values import with_own_names
from qnnc.lowering.to_linalg.index_checks import reported_dtype, reported_ranges
from qnnc.lowering.to_loops.weights import find_weights


def tensor_specs(program: Program) -> tuple[tuple[TensorSpec, ...], tuple[TensorSpec, ...]]:
    """The model's inputs and its outputs."""

    def spec(name: str, type: Attribute, padded_axis: int | None = None) -> TensorSpec:
        shape = [spelt(size, symbols) for size in shape_of(type)]
        if padded_axis is not None:
            shape[padded_axis] = f"{AT_MOST}{unmarked(shape_of(type)[padded_axis])}"
        return TensorSpec(name, dtype_of(type), tuple(shape))

    signature, symbols = program.signature, [name.removesuffix(OR_0) for name in program.slots]
    names = program.output_names
    if program.padded_axes:
        names[-1] = TRUE_SHAPES
    padded_axes = map(program.padded_axes.get, range(len(signature.outputs)))
    inputs = tuple(map(spec, program.input_names, signature.inputs))
    outputs = tuple(map(spec, names, signature.outputs, padded_axes))
    if checks := len(reported_ranges(program)):
        outputs += (TensorSpec(STRAY_INDICES, reported_dtype(program), (checks,)),)
    return inputs, outputs


def sizing_of(program: Program) -> Sizing:
    """For a module that NumPy evaluates, which needs no arena."""
    inputs, outputs = tensor_specs(program)
    conditions = program.all_conditions() if program.stage == "qnn" else program.conditions
    spelt = [spell_condition(unmarked(each)) for each in conditions]
    padded = [spec.with_padding() for spec in outputs]
    return Sizing.of(inputs, padded, 0, spelt, *as_users_see(program))


def as_users_see(program: Program) -> tuple[Steering | None, tuple[str, ...]]:
    """The steering, and the symbols that may be 0. Their names lose the mark that says so."""
    marked = tuple(name.removesuffix(OR_0) for name in program.symbols if name.endswith(OR_0))
    if (steering := program.steering) is None:
        return None, marked
    sizes = (
        Decided(name.removesuffix(OR_0), at_most and str(unmarked(parse_size(at_most))))
        for name, at_most in steering.sizes
    )
    return replace(steering, sizes=tuple(sizes)), marked


def assemble(program: Program, target: Target, kernels: Iterable[Operation] = ()) -> Artifact:
    """`kernels` is what `start_passes` returned, if the passes have not finished."""
    if isinstance(target, GpuTarget):
        from qnnc.driver.gpu_packaging import make_plan

        deque(kernels, maxlen=0)
        report("machine code")
        return package(program, target, make_plan(program, target).to_bytes())
    parts = to_llvm_parts(program.module, target, kernels)
    objects = to_objects(
        parts,
        target,
        thread_count(None),
        lambda done, total: report(f"machine code {done}/{total}"),
    )
    return package(program, target, *objects)


def package(program: Program, target: Target, *objects: bytes) -> Artifact:
    """The code, with the weights and the signature that go with it."""
    arena_bytes = unmarked(with_own_names(program.arena_bytes, program.slots))
    return Artifact(
        target.name,
        target.triple,
        target.features,
        program.instruction,
        *tensor_specs(program),
        arena_bytes if is_fixed(arena_bytes) else str(arena_bytes),
        objects,
        aligned(find_weights(program)[1]),
        tuple(spell_condition(unmarked(each)) for each in program.conditions),
        reported_ranges(program),
        *as_users_see(program),
    )
