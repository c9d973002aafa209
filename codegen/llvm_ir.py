"""Printing the `llvm` dialect as LLVM IR.

xDSL's own exporter drops linkage and attributes, and is six times slower. The weights are left
out: the code takes them by pointer.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from xdsl.dialects import func, llvm, memref
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    Float32Type,
    Float64Type,
    IntAttr,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    VectorType,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue

from qnnc.artifact import abi
from qnnc.codegen.gpu import hardware
from qnnc.codegen.targets import GpuTarget, Target
from qnnc.dialects import kernel
from qnnc.dialects.shortcuts import nested_ops, ops_in
from qnnc.errors import ModelError

TASK = ".task"
"""Ends the name of the function through which the thread pool calls a kernel."""

_BINARY = (
    llvm.ArithmeticBinOperation,
    llvm.ArithmeticBinOpOverflow,
    llvm.ArithmeticBinOpExact,
    llvm.ArithmeticBinOpDisjoint,
    llvm.AbstractFloatArithOp,
)
_CASTS = (llvm.SExtOp, llvm.ZExtOp, llvm.TruncOp, llvm.SIToFPOp, llvm.BitcastOp, llvm.PtrToIntOp)
_PART_CHARACTERS = 30_000
"""Enough that LLVM's few milliseconds for each module, and the loader's pages, do not count."""
_SPELLING = "qnnc_llvm_text"
_NO_SIGNED_WRAP = IntegerAttr(1, 32)
_PORTABLE_INTRINSICS = {
    f"llvm.{name}"
    for name in (
        "smax",
        "smin",
        "umax",
        "umin",
        "maximum",
        "minimum",
        "sqrt",
        "prefetch",
        "umul.fix",
    )
}


class Part(NamedTuple):
    text: str
    is_plan: bool


def to_llvm_ir(module: ModuleOp, target: Target, states_cpu: bool = False) -> str:
    """With `states_cpu`, its functions can share a module with those of other targets."""
    texts = (
        _shared_variable(op)
        if isinstance(op, llvm.GlobalOp)
        else _FunctionPrinter(op, target).text(op.sym_name.data == abi.RUN, states_cpu)
        for op in _definitions(module, target)
    )
    return "\n\n".join([f'target triple = "{target.triple}"', *texts]) + "\n"


def to_llvm_parts(
    module: ModuleOp, target: Target, early: Iterable[Operation] = ()
) -> Iterator[Part]:
    """A CPU's code as modules that compile apart: the kernels, and then the plan that has them run.

    `early` yields functions while the module is still being made, each after those that it calls.
    The module alone decides the parts, so that the code does not depend on the number of threads.
    """
    functions, exported, texts = dict[str, llvm.FuncOp](), {abi.RUN}, dict[str, str]()

    def roots() -> Iterator[str]:
        """What the plan launches, and the subroutines that kernels share."""
        for op in early:
            if isinstance(op, llvm.FuncOp):
                functions[name := op.sym_name.data] = op
                yield from [name] * (name.endswith(TASK) or _is_external(op))
        definitions = _definitions(module, target)
        functions.update({op.sym_name.data: op for op in definitions if type(op) is llvm.FuncOp})
        if abi.RUN not in functions:
            raise ModelError(f"the module has no function @{abi.RUN}")
        addresses = (op for op in nested_ops(functions[abi.RUN]) if type(op) is llvm.AddressOfOp)
        named = {op.global_name.string_value() for op in addresses}
        named |= {name for name, each in functions.items() if _is_external(each)}
        yield from filter((named - exported).__contains__, functions)

    def add(root: str) -> None:
        """A function goes with a private copy of all that it calls, but for subroutines."""
        exported.add(root)
        pending = [root]
        while pending:
            if (name := pending.pop()) in exported and name != root:
                texts.setdefault(name, _declaration(functions[name]))
            elif name not in printed:
                printer = _FunctionPrinter(functions[name], target)
                texts[name] = printer.text(is_exported=name == root)
                printed.add(name)
                pending += filter(functions.__contains__, printer.references)

    def part(is_plan: bool) -> Part:
        text = "\n\n".join(texts.values())
        texts.clear()
        printed.clear()
        return Part(text, is_plan)

    printed = set[str]()
    for name in roots():
        add(name)
        if sum(map(len, texts.values())) >= _PART_CHARACTERS:
            yield part(is_plan=False)
    if texts:
        yield part(is_plan=False)
    add(abi.RUN)
    yield part(is_plan=True)


def _definitions(module: ModuleOp, target: Target) -> Iterator[llvm.FuncOp | llvm.GlobalOp]:
    is_gpu = isinstance(target, GpuTarget)
    for op in module.ops:
        if isinstance(op, llvm.FuncOp) or (is_gpu and isinstance(op, llvm.GlobalOp)):
            yield op
        # The weights and a GPU's plan are the runtime's.
        elif not isinstance(op, func.FuncOp | memref.GlobalOp if is_gpu else llvm.GlobalOp):
            raise ModelError(f"{op.name} is not an op of the llvm stage")


def _is_external(function: llvm.FuncOp) -> bool:
    return function.linkage.linkage.data == "external" and bool(function.body.blocks)


def _declaration(function: llvm.FuncOp) -> str:
    name, signature = _symbol(function.sym_name.data), function.function_type
    return f"declare {_type(signature.output)} {name}({', '.join(map(_type, signature.inputs))})"


@cache
def _is_binary(kind: type[Operation]) -> bool:
    return issubclass(kind, _BINARY)


def _shared_variable(op: llvm.GlobalOp) -> str:
    space = f"addrspace({hardware.SHARED_SPACE})"
    contents = f"{_type(op.global_type)} undef, align {hardware.WIDEST_ACCESS}"
    return f"{_symbol(op.sym_name.data)} = internal {space} global {contents}"


def _intrinsics(target: Target) -> set[str | None]:
    names = {
        *_PORTABLE_INTRINSICS,
        *(each.intrinsic for each in (*target.instructions, *target.shuffles, *target.packs)),
    }
    if isinstance(target, GpuTarget):
        names |= {target.platform.block_id, target.platform.thread_id, target.platform.barrier}
        if hardware.is_warp_wide(target.instruction):
            names.add(hardware.LOAD_MATRICES)
        if target.copies_asynchronously:
            names |= {*hardware.COPY_ASYNC.values(), hardware.COMMIT_COPIES, hardware.AWAIT_COPIES}
    return names


@cache
def _type(type: Attribute) -> str:
    match type:
        case IntegerType():
            return f"i{type.bitwidth}"
        case Float32Type():
            return "float"
        case Float64Type():
            return "double"
        case llvm.LLVMPointerType(addr_space=IntAttr(space)):
            return f"ptr addrspace({space})"
        case llvm.LLVMPointerType():
            return "ptr"
        case llvm.LLVMStructType():
            return f"{{ {', '.join(map(_type, type.types))} }}"
        case llvm.LLVMArrayType():
            return f"[{type.size.data} x {_type(type.type)}]"
        case llvm.LLVMVoidType():
            return "void"
        case VectorType() if type.get_num_dims() == 1:
            return f"<{type.element_count()} x {_type(type.element_type)}>"
    raise ModelError(f"{type} is not a type of the llvm stage")


def _symbol(name: str) -> str:
    """A name stays text: anything but the plainest is quoted, byte by byte."""
    if name.isascii() and name.replace(".", "_").isidentifier():
        return f"@{name}"
    return '@"' + "".join(f"\\{byte:02X}" for byte in name.encode()) + '"'


def _number(value: float) -> str:
    if isinstance(value, float):  # LLVM wants it, whatever its width, as the bits of a double
        return "0x" + struct.pack(">d", value).hex().upper()
    return str(int(value))  # xDSL parses an i1 as a bool


def _constant(value: Any) -> str:
    if not isinstance(value, DenseIntOrFPElementsAttr):
        return _number(value.value.data)
    element = _type(value.get_element_type())
    numbers = [f"{element} {_number(each)}" for each in value.get_values()]
    return f"splat ({numbers[0]})" if len(set(numbers)) == 1 else f"<{', '.join(numbers)}>"


def _mask(lanes: Any) -> str:
    listed = [f"i32 {lane}" for lane in lanes.get_values()]
    return f"<{len(listed)} x i32> <{', '.join(listed)}>"


def _spelt(attribute: Attribute, spell: Callable[[Attribute], str] = _type) -> str:
    """A type or a constant keeps its text, because hashing it costs as much as spelling it."""
    if (text := getattr(attribute, _SPELLING, None)) is None:
        object.__setattr__(attribute, _SPELLING, text := spell(attribute))
    return text


def _alignment(op: llvm.AllocaOp | llvm.LoadOp | llvm.StoreOp) -> str:
    return f", align {op.alignment.value.data if op.alignment else 1}"


class _FunctionPrinter:
    def __init__(self, function: llvm.FuncOp, target: Target) -> None:
        self._function, self._target = function, target
        self._intrinsics = _intrinsics(target)
        self._labels = {block: f"b{index}" for index, block in enumerate(function.body.blocks)}
        self._names: dict[SSAValue, str] = {}
        self._incoming: defaultdict[SSAValue, list[str]] = defaultdict(list)
        self.references: dict[str, None] = {}
        """The symbols that the text names."""

        for block in function.body.blocks:
            self._names.update((each, f"%v{len(self._names)}") for each in block.args)
            for op in ops_in(block):
                for each in op.results:
                    self._names[each] = self._name_result(op)
        for block, label in self._labels.items():
            for successor, arguments in _edges(block.last_op):
                for parameter, argument in zip(successor.args, arguments, strict=False):
                    self._incoming[parameter].append(f"[ {self._names[argument]}, %{label} ]")

    def _name_result(self, op: Any) -> str:
        """Constants are no instructions in LLVM IR: they are spelt out wherever they are used."""
        match type(op):
            case llvm.ConstantOp:
                return _spelt(op.value, _constant)
            case llvm.UndefOp:
                return "poison"
            case llvm.AddressOfOp:
                return self._reference(op.global_name.string_value())
        return f"%v{len(self._names)}"

    def text(self, is_exported: bool, states_cpu: bool = False) -> str:
        function, signature = self._function, self._function.function_type
        head = f"{_type(signature.output)} {_symbol(function.sym_name.data)}"
        if not function.body.blocks:
            return _declaration(function)

        entry = function.body.blocks[0]
        attributes = function.arg_attrs.data if function.arg_attrs else ()
        unaliased = [index for index, each in enumerate(attributes) if "llvm.noalias" in each.data]
        parameters = ", ".join(
            f"{_type(each.type)}{' noalias' * (each.index in unaliased)} {self._names[each]}"
            for each in entry.args
        )
        if isinstance(target := self._target, GpuTarget):
            kind = f"{target.platform.calling_convention} "
            promises = f"convergent {target.platform.kernel_attributes}"
        else:
            kind = "" if is_exported else "internal "
            # Inlined into its one caller, a kernel would be optimized a second time.
            promises = f'{"noinline " * bool(unaliased)}"tune-cpu"="{target.tuned_for}"'
            if states_cpu:
                features = ",".join(f"+{feature}" for feature in target.features)
                promises += f' "target-cpu"="{target.cpu}" "target-features"="{features}"'
        lines = [f"define {kind}{head}({parameters}) nounwind {promises} {{"]
        for block, label in self._labels.items():
            lines.append(f"{label}:")
            for each in block.args if block is not entry else ():
                incoming = ", ".join(self._incoming[each])
                lines.append(f"  {self._names[each]} = phi {_type(each.type)} {incoming}")
            for op in ops_in(block):
                if type(op) not in (llvm.ConstantOp, llvm.UndefOp, llvm.AddressOfOp):
                    assignment = "".join(f"{self._names[each]} = " for each in op.results)
                    lines.append(f"  {assignment}{self._instruction(op)}")
        return "\n".join([*lines, "}"])

    def _reference(self, name: str) -> str:
        self.references[name] = None
        return _symbol(name)

    def _typed(self, values: Iterable[SSAValue]) -> str:
        return ", ".join([f"{_spelt(value.type)} {self._names[value]}" for value in values])

    def _pair(self, op: Operation) -> str:
        lhs, rhs = op.operands
        return f"{_spelt(lhs.type)} {self._names[lhs]}, {self._names[rhs]}"

    def _instruction(self, op: Any) -> str:
        """Classes are compared, because `isinstance` is slow for xDSL's."""
        mnemonic = op.name.partition(".")[2]
        if _is_binary(type(op)):
            never_wraps = op.properties.get("overflowFlags") == _NO_SIGNED_WRAP
            return f"{mnemonic} {'nsw ' * never_wraps}{self._pair(op)}"
        operands = self._typed(op.operands)
        result = _spelt(op.results[0].type) if op.results else "void"
        if type(op) in _CASTS:
            return f"{mnemonic} {operands} to {result}"
        match type(op):
            case kernel.CastOp:
                return f"{op.kind.data} {operands} to {result}"
            case kernel.CompareOp:
                kind = "fcmp" if op.predicate.data.startswith("o") else "icmp"
                return f"{kind} {op.predicate.data} {self._pair(op)}"
            case llvm.ICmpOp:
                predicate = llvm.ICmpPredicateFlag.from_int(op.predicate.value.data)
                return f"icmp {predicate.value} {self._pair(op)}"
            case kernel.SelectOp | kernel.ExtractElementOp | llvm.InsertElementOp:
                return f"{mnemonic} {operands}"
            case llvm.ShuffleVectorOp:
                return f"shufflevector {operands}, {_spelt(op.mask, _mask)}"
            case llvm.GEPOp:
                dynamic = iter(op.ssa_indices)
                indices = ", ".join(
                    self._typed([next(dynamic)])
                    if index == llvm.GEP_USE_SSA_VAL
                    else f"i64 {index}"
                    for index in op.rawConstantIndices.get_values()
                )
                pointer = f"{_spelt(op.elem_type)}, {self._typed([op.ptr])}"
                return f"getelementptr {'inbounds ' * bool(op.inbounds)}{pointer}, {indices}"
            case llvm.AllocaOp:
                space = result.replace("ptr ", ", ").removeprefix("ptr")
                return f"alloca {_type(op.elem_type)}, {operands}{_alignment(op)}{space}"
            case llvm.ExtractValueOp:
                return f"extractvalue {operands}, {op.position.get_values()[0]}"
            case kernel.FenceOp:
                return f'fence syncscope("workgroup") {op.ordering.data}'
            case llvm.LoadOp:
                return f"load {result}, {operands}{_alignment(op)}"
            case llvm.StoreOp:
                return f"store {operands}{_alignment(op)}"
            case llvm.CallOp if op.callee is not None:
                return f"call {result} {self._reference(op.callee.string_value())}({operands})"
            case llvm.CallIntrinsicOp:
                return f"call {result} {self._intrinsic(op.intrin.data)}({operands})"
            case llvm.BrOp:
                return f"br label %{self._labels[op.successor]}"
            case llvm.CondBrOp:
                labels = ", ".join(f"label %{self._labels[block]}" for block in op.successors)
                return f"br {self._typed([op.cond])}, {labels}"
            case llvm.ReturnOp:
                return f"ret {operands or 'void'}"
        raise ModelError(f"{op.name} is not an op of the llvm stage")

    def _intrinsic(self, name: str) -> str:
        # LLVM aborts the process on an intrinsic that the CPU lacks, so only known ones get there.
        if name not in self._intrinsics:
            raise ModelError(f"target {self._target.name} has no intrinsic {name}")
        return _symbol(name)


def _edges(terminator: Operation | None) -> list[tuple[Block, Iterable[SSAValue]]]:
    match terminator:
        case llvm.BrOp():
            return [(terminator.successor, terminator.arguments)]
        case llvm.CondBrOp():
            return [
                (terminator.then_block, terminator.then_arguments),
                (terminator.else_block, terminator.else_arguments),
            ]
    return []
