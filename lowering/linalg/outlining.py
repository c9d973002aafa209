"""Cutting the model into kernels: functions that `main` calls one after another.

A kernel is an elementwise nest. A reduction may come before it, and its results then never reach
memory. A `tensor.pad` may follow it, and the nest then writes straight into the padded tensor.
The other kind of kernel joins tensors.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import arith, func, tensor
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.dialects.linalg.ops import FillOp, GenericOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from qnnc.dialects.program import NODE, Program, inherit_node
from qnnc.dialects.tensors import shape_of
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.ir.affine import dims
from qnnc.lowering.ir.assembly import chain, ends_chain
from qnnc.lowering.ir.generics import Access
from qnnc.lowering.ir.nest import Nest, before, erase_unused, is_nest, producer
from qnnc.lowering.ir.reshaping import storage
from qnnc.lowering.ir.size_values import INDEX
from qnnc.lowering.ir.split_sums import first_parts
from qnnc.lowering.linalg.fusion import anchor
from qnnc.lowering.stages import require_tensors

_COMPUTED = (GenericOp, tensor.PadOp, tensor.InsertSliceOp, func.CallOp)


@dataclass(frozen=True)
class OutlineKernels(ModulePass):
    """Move each layer into a function. Layers that differ only in their constants share one."""

    name = "outline-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_tensors(program, self)
        block = program.main.body.block
        _insert_copies(block)
        outliner = Outliner.of(program)
        for each in list(block.ops):
            if isinstance(each, GenericOp) and is_nest(each) and not Nest.of(each).is_reduction:
                outliner.outline(*_layer(each))
            elif isinstance(each, tensor.InsertSliceOp) and ends_chain(each):
                outliner.outline("join", [*chain(each)])
        erase_unused(block)


def _copy(value: SSAValue, at: InsertPoint) -> SSAValue:
    shape = shape_of(value)
    return Nest.copy(Access(value, dims(len(shape))), shape).emit(Builder(at))


def _insert_copies(block: Block) -> None:
    """Give an elementwise nest to each reduction, padding and output that lacks one."""
    for op in list(block.ops):
        if isinstance(op, GenericOp):
            if is_nest(op) and Nest.of(op).is_reduction and not _has_epilogue(op):
                sums = op.results[0]
                copy = _copy(sums, InsertPoint.after(op))
                sums.replace_uses_with_if(copy, lambda use, to=copy: use.operation != to.owner)
        elif isinstance(op, tensor.PadOp):
            if producer(op.source) is None or not op.source.has_one_use():
                op.operands[0] = _copy(op.source, InsertPoint.before(op))
        elif isinstance(op, func.ReturnOp):
            for index, result in enumerate(op.operands):
                is_computed = isinstance(storage(result).owner, _COMPUTED)
                if not is_computed or storage(result) in map(storage, op.operands[:index]):
                    op.operands[index] = _copy(result, InsertPoint.before(op))


def _has_epilogue(reduction: GenericOp) -> bool:
    reader = reduction.results[0].get_user_of_unique_use()
    if (
        not isinstance(reader, GenericOp)
        or not is_nest(reader)
        or (nest := Nest.of(reader)).is_reduction
    ):
        return False
    access = anchor(nest)
    return access is not None and access.value is reduction.results[0]


def _layer(epilogue: GenericOp) -> tuple[str, list[Operation]]:
    """What kind of kernel an elementwise nest belongs to, and the kernel's ops."""
    ops: list[Operation] = [epilogue]
    kind = "map"
    if (access := anchor(Nest.of(epilogue))) is not None:
        reduction = access.value.owner
        assert isinstance(reduction, GenericOp)
        ops[:0] = *first_parts(reduction), reduction
        choice = Choice.of(Nest.of(reduction))
        kind = "dot" if choice.tile else choice.implementation if choice.instruction else "reduce"
    if isinstance(pad := epilogue.results[0].get_user_of_unique_use(), tensor.PadOp):
        ops.append(pad)
    return kind, ops


def _is_local(op: Operation | Block) -> bool:
    """Whether an op is copied into each kernel that uses it, rather than passed in."""
    if isinstance(op, arith.ConstantOp):
        return not isinstance(op.result.type, TensorType)
    if isinstance(op, Operation) and op.result_types == (INDEX,):
        return True
    return isinstance(op, tensor.EmptyOp | tensor.ExtractOp | tensor.ExtractSliceOp | FillOp)


@dataclass
class Outliner:
    main: func.FuncOp
    sizes: Sequence[SSAValue]
    """The vector of sizes, if there is one. Every kernel takes it."""
    count: int
    names: dict[Hashable, str] = field(default_factory=dict)
    """The name of each kernel so far, by its structure."""

    @staticmethod
    def of(program: Program) -> "Outliner":
        main = program.main
        return Outliner(main, main.args[:1] if program.symbols else (), len(program.kernels))

    def outline(self, kind: str, ops: list[Operation], results: Sequence[SSAValue] = ()) -> None:
        """A call takes the place of the last op, and by default gives that op's results."""
        parts, arguments = _extract(ops, self.sizes)
        results = results or ops[-1].results
        if (name := self.names.get(key := _structure(parts, arguments, results))) is None:
            name = self.names[key] = f"{kind}_{self.count}"
            self.count += 1
            kernel = _kernel(name, parts, arguments, results)
            Rewriter.insert_op(kernel, InsertPoint.before(self.main))

        call = func.CallOp(name, arguments, [each.type for each in results])
        before(ops[-1]).insert(call)
        for old, new in zip(results, call.results, strict=True):
            old.replace_all_uses_with(new)
        for op in ops:
            inherit_node(call, op)
        for op in reversed(ops):
            op.detach()
            op.drop_all_references()


def _extract(
    ops: list[Operation], sizes: Sequence[SSAValue]
) -> tuple[list[Operation], list[SSAValue]]:
    """The ops of a kernel, the local ones first, and the values that it takes."""
    parts, arguments, seen = list[Operation](), list(sizes), set(sizes)

    def add(op: Operation) -> None:
        for nested in op.walk():
            for operand in nested.operands:
                if operand in seen:
                    continue
                if isinstance(operand.owner, Operation) and _is_local(operand.owner):
                    add(operand.owner)
                else:
                    seen.add(operand)
                    arguments.append(operand)
            seen.update(_defined_by(nested))
        if op not in ops:
            parts.append(op)

    for op in ops:
        add(op)
    return parts + ops, arguments


def _defined_by(op: Operation) -> list[SSAValue]:
    return [*op.results, *(each for region in op.regions for each in region.block.args)]


def _structure(
    parts: list[Operation], arguments: list[SSAValue], results: Sequence[SSAValue]
) -> Hashable:
    """Equal for ops that would make equal kernels. It costs far less than making one."""
    numbers = {value: number for number, value in enumerate(arguments)}
    structure: list[Hashable] = []
    for op in (nested for part in parts for nested in part.walk()):
        attributes = (each for each in op.attributes.items() if each[0] != NODE)
        structure.append(
            (op.name, *map(numbers.get, op.operands), *op.properties.items(), *attributes)
        )
        for value in _defined_by(op):
            numbers[value] = len(numbers)
    return (*structure, *map(numbers.get, results), *(value.type for value in numbers))


def _kernel(
    name: str, parts: list[Operation], arguments: list[SSAValue], results: Sequence[SSAValue]
) -> func.FuncOp:
    body = Block(arg_types=[each.type for each in arguments])
    copies: dict[SSAValue, SSAValue] = dict(zip(arguments, body.args, strict=True))
    for op in parts:
        body.add_op(copy := op.clone(copies))
        copy.attributes.pop(NODE, None)
    body.add_op(func.ReturnOp(*(copies[each] for each in results)))
    signature = body.arg_types, [each.type for each in results]
    return func.FuncOp(name, signature, Region(body), "private")
