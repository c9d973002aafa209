"""Kernels, and the plan that launches them, as `llvm` functions.

A kernel keeps its buffers as `noalias` parameters. The thread pool calls it through a small
function that unpacks them from an array. The plan becomes

    i32 qnnc_run(context, weights, inputs[], outputs[])

which has no state of its own: the arena and the threads belong to the context. If the model has
symbolic sizes, `inputs[0]` is the vector of their values.
"""

from collections.abc import Sequence

from xdsl.dialects import cf, func, llvm
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, UnitAttr, i32, i64
from xdsl.ir import Attribute, Block, Region, SSAValue

from qnnc.codegen import abi
from qnnc.codegen.targets import Target
from qnnc.dialects import kernel
from qnnc.dialects.program import Program
from qnnc.lowering.to_llvm.branches import lower_to_branches
from qnnc.lowering.to_llvm.values import POINTER, Function, convert, llvm_type

_EXTERNAL = llvm.LinkageAttr("external")
_INTERNAL = llvm.LinkageAttr("internal")
_NO_ALIAS = DictionaryAttr({"llvm.noalias": UnitAttr()})


@convert.register
def branch(op: cf.BranchOp, function: Function) -> None:
    function.emit(llvm.BrOp(function.blocks[op.successor], *function.each(op.arguments)))


@convert.register
def conditional_branch(op: cf.ConditionalBranchOp, function: Function) -> None:
    then = function.blocks[op.then_block], function.each(op.then_arguments)
    otherwise = function.blocks[op.else_block], function.each(op.else_arguments)
    function.emit(llvm.CondBrOp(function[op.cond], *then, *otherwise))


@convert.register
def return_(op: func.ReturnOp, function: Function) -> None:
    function.emit(llvm.ReturnOp())


def runtime_declarations() -> list[llvm.FuncOp]:
    return [
        llvm.FuncOp(abi.BEGIN, llvm.LLVMFunctionType([POINTER], POINTER), _EXTERNAL),
        llvm.FuncOp(abi.LAUNCH, llvm.LLVMFunctionType([POINTER] * 3 + [i64]), _EXTERNAL),
    ]


def _task_name(kernel_name: str) -> str:
    return f"{kernel_name}.task"


def convert_kernel(old: func.FuncOp, target: Target) -> list[llvm.FuncOp]:
    lower_to_branches(old)
    blocks = {block: Block(arg_types=map(llvm_type, block.arg_types)) for block in old.body.blocks}
    entry = next(iter(blocks.values()))
    function = Function(target, entry, blocks=blocks)
    for block, converted_block in blocks.items():
        function.block = converted_block
        function.values.update(zip(block.args, converted_block.args, strict=True))
        for op in block.ops:
            function.convert(op)

    name, types = old.sym_name.data, entry.arg_types
    attributes = [_NO_ALIAS if type == POINTER else DictionaryAttr({}) for type in types]
    converted = llvm.FuncOp(
        name,
        llvm.LLVMFunctionType(types),
        body=Region(list(blocks.values())),
        other_props={"arg_attrs": ArrayAttr(attributes)},
    )

    unpack = Function(target, Block(arg_types=[POINTER, i64]))
    array, task = unpack.block.args
    unpack.emit(llvm.CallOp(name, *_load_pointers(unpack, array, len(types) - 1), task))
    unpack.emit(llvm.ReturnOp())
    return [converted, _define(_task_name(name), unpack.block)]


def convert_plan(program: Program, target: Target) -> llvm.FuncOp:
    main, signature, vectors = program.main, program.signature, int(bool(program.symbols))
    function = Function(target, Block(arg_types=[POINTER] * 4))
    context, weights, inputs, outputs = function.block.args
    for value, name in zip(
        function.block.args, ("context", "weights", "inputs", "outputs"), strict=True
    ):
        value.name_hint = name
    launches = [op for op in main.body.ops if isinstance(op, kernel.LaunchOp)]
    width = max((len(launch.buffers) for launch in launches), default=1)
    array = function.emit(llvm.AllocaOp(function.integer(width), POINTER, 8))
    slots = [function.element(array, index, POINTER) for index in range(width)]

    given = _load_pointers(function, inputs, vectors + len(signature.inputs))
    buffers = [
        *given[:vectors],
        function.emit(llvm.CallOp(abi.BEGIN, context, return_type=POINTER)),
        weights,
        *given[vectors:],
    ]
    buffers += _load_pointers(function, outputs, len(main.args) - len(buffers))
    function.values.update(zip(main.args, buffers, strict=True))
    for op in main.body.ops:
        if isinstance(op, kernel.LaunchOp):
            for buffer, slot in zip(function.each(op.buffers), slots, strict=False):
                function.emit(llvm.StoreOp(buffer, slot, function.pointer_bytes))
            task = function.emit(llvm.AddressOfOp(_task_name(op.kernel.string_value()), POINTER))
            function.emit(llvm.CallOp(abi.LAUNCH, context, task, array, function[op.tasks]))
        elif isinstance(op, func.ReturnOp):
            function.emit(llvm.ReturnOp(function.integer(abi.SUCCESS, i32)))
        else:
            function.convert(op)
    return _define(abi.RUN, function.block, i32, _EXTERNAL)


def _load_pointers(function: Function, array: SSAValue, count: int) -> Sequence[SSAValue]:
    return [
        function.emit(
            llvm.LoadOp(function.element(array, index, POINTER), POINTER, function.pointer_bytes)
        )
        for index in range(count)
    ]


def _define(
    name: str,
    body: Block,
    result: Attribute | None = None,
    linkage: llvm.LinkageAttr = _INTERNAL,
) -> llvm.FuncOp:
    return llvm.FuncOp(
        name, llvm.LLVMFunctionType(body.arg_types, result), linkage, body=Region(body)
    )
