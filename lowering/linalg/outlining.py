"""Cutting the model into kernels: functions that `main` calls one after another.

A kernel is an elementwise nest. A reduction may come before it, and its results then never reach
memory. A `tensor.pad` may follow it, and the nest then writes straight into the padded tensor.
The other kind of kernel joins tensors.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from xdsl.context import Context
from xdsl.dialects import arith, func, memref, tensor
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr, TensorType
from xdsl.dialects.linalg.ops import FillOp, GenericOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from qnnc.dialects.program import NODE, Program, inherit_node
from qnnc.dialects.shortcuts import append, copy, create, discard, ops_in
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.ir.assembly import chain, ends_chain
from qnnc.lowering.ir.nest import Nest, erase_all_unused, is_nest
from qnnc.lowering.ir.size_values import INDEX
from qnnc.lowering.ir.split_sums import first_parts
from qnnc.lowering.linalg.copies import give_each_a_kernel
from qnnc.lowering.linalg.fusion import anchor
from qnnc.lowering.stages import require_tensors

_LOCAL = (tensor.EmptyOp, tensor.ExtractOp, memref.LoadOp, tensor.ExtractSliceOp, FillOp)


@dataclass(frozen=True)
class OutlineKernels(ModulePass):
    """Move each layer into a function. Layers that differ only in their constants share one."""

    name = "outline-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_tensors(program, self)
        give_each_a_kernel(program)
        outliner = Outliner.of(program)
        for each in program.steps:
            if isinstance(each, GenericOp) and is_nest(each) and not Nest.of(each).is_reduction:
                outliner.outline(*_layer(each))
            elif isinstance(each, tensor.InsertSliceOp) and ends_chain(each):
                outliner.outline("join", [*chain(each)])
        erase_all_unused(program)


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


def _is_local(op: Operation | Block) -> TypeGuard[Operation]:
    """Whether an op is copied into each kernel that uses it, rather than passed in."""
    if type(op) is arith.ConstantOp:
        return not isinstance(op.result.type, TensorType)
    return type(op) in _LOCAL or (not isinstance(op, Block) and op.result_types == (INDEX,))


@dataclass
class Outliner:
    main: func.FuncOp
    sizes: Sequence[SSAValue]
    """The vector of sizes, if there is one. Every kernel takes it."""
    count: int
    kernels: defaultdict[int, list[tuple[list[Any], SymbolRefAttr]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """The structure and the name of each so far, by the structure's length."""

    @staticmethod
    def of(program: Program) -> "Outliner":
        main = program.main
        return Outliner(main, main.args[:1] if program.slots else (), len(program.kernels))

    def _callee(self, structure: list[Any]) -> SymbolRefAttr | None:
        """Attributes are slow to hash, and quick to compare: equal ones are mostly one object."""
        return next(
            (name for each, name in self.kernels[len(structure)] if each == structure), None
        )

    def outline(self, kind: str, ops: list[Operation], results: Sequence[SSAValue] = ()) -> None:
        """A call takes the place of the last op, and by default gives that op's results."""
        found = _Extraction(ops, self.sizes)
        parts, arguments, structure = found.parts, found.arguments, found.structure
        results = results or ops[-1].results
        structure += [(ops.index(each.owner), each.index) for each in results]  # pyright: ignore
        if (callee := self._callee(structure)) is None:
            kernel = _kernel(f"{kind}_{self.count}", parts, arguments, results)
            Rewriter.insert_op(kernel, InsertPoint.before(self.main))
            self.count += 1
            callee = SymbolRefAttr(kernel.sym_name)
            self.kernels[len(structure)].append((structure, callee))

        call = create(func.CallOp, arguments, [each.type for each in results], {"callee": callee})
        Rewriter.insert_op(call, InsertPoint.before(ops[-1]))
        for old, new in zip(results, call.results, strict=True):
            old.replace_all_uses_with(new)
        for op in ops:
            inherit_node(call, op)
        for op in reversed(ops):
            discard(op)


class _Extraction:
    """The ops of a kernel, the local ones first, the values that it takes, and its structure.

    That is equal for ops that would make equal kernels, and costs far less than making one.
    """

    def __init__(self, ops: list[Operation], sizes: Sequence[SSAValue]) -> None:
        self.parts, self.arguments, self.structure = list[Operation](), list(sizes), list[Any]()
        self._numbers: dict[SSAValue, int] = {}
        self._define(sizes)
        for op in ops:
            self._add(op)
        self.structure += map(self._numbers.get, self.arguments)
        self.parts += ops

    def _define(self, values: Sequence[SSAValue]) -> None:
        for value in values:
            self._numbers[value] = len(self._numbers)
            self.structure.append(value.type)

    def _add(self, op: Operation) -> None:
        for operand in op.operands:
            if (number := self._numbers.get(operand)) is None:
                if _is_local(owner := operand.owner):
                    self._add(owner)
                    self.parts.append(owner)
                else:
                    self.arguments.append(operand)
                    self._define([operand])
            self.structure.append(self._numbers[operand] if number is None else number)
        self.structure += op.name, op.properties.copy()
        if op.attributes:
            self.structure += [each for each in op.attributes.items() if each[0] != NODE]
        for region in op.regions:
            self._define((block := region.block).args)
            for nested in ops_in(block):
                self._add(nested)
        self._define(op.results)


def _kernel(
    name: str, parts: list[Operation], arguments: list[SSAValue], results: Sequence[SSAValue]
) -> func.FuncOp:
    body = Block(arg_types=[each.type for each in arguments])
    copies: dict[SSAValue, SSAValue] = dict(zip(arguments, body.args, strict=True))
    for op in parts:
        append(body, made := copy(op, copies))
        made.attributes.pop(NODE, None)
    body.add_op(func.ReturnOp(*(copies[each] for each in results)))
    signature = body.arg_types, [each.type for each in results]
    return func.FuncOp(name, signature, Region(body), "private")
