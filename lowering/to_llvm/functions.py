"""Kernels, and the plan that launches them, as `llvm` functions.

A kernel keeps its buffers as `noalias` parameters. The thread pool calls it through a small
function that unpacks them from an array. The plan becomes

    i32 qnnc_run(context, weights, inputs[], outputs[])

which has no state of its own: the arena and the threads belong to the context. If the model has
symbolic sizes, `inputs[0]` is the vector of their values.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects import cf, func, llvm
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, UnitAttr, i32, i64
from xdsl.ir import Block, Operation, Region, SSAValue

from qnnc.artifact import abi
from qnnc.artifact.steering import FAULT, Steering
from qnnc.codegen.llvm_ir import TASK
from qnnc.codegen.targets import GpuTarget, Target
from qnnc.dialects import kernel
from qnnc.dialects.kernel.gpu import is_read_and_written
from qnnc.dialects.program import Program
from qnnc.dialects.shortcuts import nested_ops
from qnnc.lowering.ir.checks import fault_of
from qnnc.lowering.kernels.subroutines import SUBROUTINE
from qnnc.lowering.to_llvm import control_flow
from qnnc.lowering.to_llvm.gpu import DeviceFunction
from qnnc.lowering.to_llvm.values import POINTER, Function, Results

_EXTERNAL = llvm.LinkageAttr("external")
_INTERNAL = llvm.LinkageAttr("internal")
_NO_ALIAS = DictionaryAttr({"llvm.noalias": UnitAttr()})


def runtime_declarations() -> list[llvm.FuncOp]:
    return [
        llvm.FuncOp(abi.BEGIN, llvm.LLVMFunctionType([POINTER], POINTER), _EXTERNAL),
        llvm.FuncOp(abi.LAUNCH, llvm.LLVMFunctionType([POINTER] * 3 + [i64]), _EXTERNAL),
    ]


def _convert_body(old: func.FuncOp, function: Function, linkage: llvm.LinkageAttr) -> llvm.FuncOp:
    entry = function.block
    # LLVM takes it that no barrier touches a buffer without aliases.
    are_shared = [isinstance(function, DeviceFunction) and is_read_and_written(n) for n in old.args]
    function.convert_body(old.body.block, entry.args)
    function.emit(llvm.ReturnOp())
    attributes = [
        _NO_ALIAS
        if isinstance(type, llvm.LLVMPointerType) and not is_shared
        else DictionaryAttr({})
        for type, is_shared in zip(entry.arg_types, are_shared, strict=True)
    ]
    return llvm.FuncOp(
        old.sym_name.data,
        llvm.LLVMFunctionType(entry.arg_types),
        linkage,
        body=Region([entry, *function.later_blocks]),
        other_props={"arg_attrs": ArrayAttr(attributes)},
    )


def convert_device_kernel(old: func.FuncOp, target: GpuTarget) -> list[Operation]:
    entry = Block(arg_types=map(DeviceFunction.type, old.body.block.arg_types))
    function = DeviceFunction(target, entry, name=old.sym_name.data, platform=target.platform)
    converted = _convert_body(old, function, _EXTERNAL)
    return [*function.shared, converted]


def convert_kernel(old: func.FuncOp, target: Target) -> list[Operation]:
    name, types = old.sym_name.data, [*map(Function.type, old.body.block.arg_types)]
    function = Function(target, Block(arg_types=types))
    if SUBROUTINE in old.attributes:
        return [_convert_body(old, function, _EXTERNAL)]
    converted = _convert_body(old, function, _INTERNAL)

    unpack = Function(target, Block(arg_types=[POINTER, i64]))
    array, task = unpack.block.args
    unpack.emit(llvm.CallOp(name, *_load_pointers(unpack, array, len(types) - 1), task))
    unpack.emit(llvm.ReturnOp())
    type = llvm.LLVMFunctionType(unpack.block.arg_types)
    return [converted, llvm.FuncOp(name + TASK, type, _INTERNAL, body=Region(unpack.block))]


@dataclass(kw_only=True)
class _Plan(Function):
    context: SSAValue
    slots: list[SSAValue] = field(default_factory=list)
    """Of the array that passes a launch its buffers."""
    passed: dict[SSAValue, SSAValue] = field(default_factory=dict)
    """What each slot is known to hold."""
    steering: Steering | None
    fault: SSAValue | None = None
    """Where a steered plan says which check failed."""

    def start(self, block: Block) -> None:
        self.passed.clear()
        super().start(block)

    def convert(self, op: Operation) -> Results:
        if isinstance(op, cf.AssertOp):
            return self._check(op)
        if not isinstance(op, kernel.LaunchOp):
            return super().convert(op)
        for buffer, slot in zip(self.each(op.buffers), self.slots, strict=False):
            if self.passed.get(slot) is not buffer:
                self.make(llvm.StoreOp, buffer, slot, self.pointer_bytes)
                self.passed[slot] = buffer
        task = self.make(llvm.AddressOfOp, op.kernel.string_value() + TASK, POINTER)
        return self.make(llvm.CallOp, abi.LAUNCH, self.context, task, self.slots[0], self[op.tasks])

    def _check(self, op: cf.AssertOp) -> None:
        number = fault_of(op, self.steering)
        fails, goes_on, passed = Block(), Block(), dict(self.passed)
        control_flow.branch(self, self[op.arg], goes_on, fails)
        self.start(fails)
        self.make(llvm.StoreOp, self.integer(number), self.fault, 8)
        self.emit(llvm.ReturnOp(self.integer(abi.SUCCESS, i32)))
        self.start(goes_on)
        self.passed = passed


def convert_plan(program: Program, target: Target) -> llvm.FuncOp:
    main, signature, vectors = program.main, program.signature, int(bool(program.slots))
    entry = Block(arg_types=[POINTER] * 4)
    context, weights, inputs, outputs = entry.args
    for value, name in zip(entry.args, ("context", "weights", "inputs", "outputs"), strict=True):
        value.name_hint = name
    function = _Plan(target, entry, context=context, steering=program.steering)
    launches = (op for op in nested_ops(main) if type(op) is kernel.LaunchOp)
    width = max((len(launch.buffers) for launch in launches), default=1)
    array = function.emit(llvm.AllocaOp(function.integer(width), POINTER, 8))
    function.slots = [function.element(array, index, POINTER) for index in range(width)]

    given = _load_pointers(function, inputs, vectors + len(signature.inputs))
    if program.steering:
        function.fault = function.element(given[0], program.slots.index(FAULT), i64)
    buffers = [
        *given[:vectors],
        function.emit(llvm.CallOp(abi.BEGIN, context, return_type=POINTER)),
        weights,
        *given[vectors:],
    ]
    buffers += _load_pointers(function, outputs, len(main.args) - len(buffers))
    function.convert_body(main.body.block, buffers)
    function.emit(llvm.ReturnOp(function.integer(abi.SUCCESS, i32)))
    returning = llvm.LLVMFunctionType(entry.arg_types, i32)
    return llvm.FuncOp(abi.RUN, returning, _EXTERNAL, body=Region([entry, *function.later_blocks]))


def _load_pointers(function: Function, array: SSAValue, count: int) -> Sequence[SSAValue]:
    addresses = (function.element(array, index, POINTER) for index in range(count))
    return [function.make(llvm.LoadOp, each, POINTER, function.pointer_bytes) for each in addresses]
