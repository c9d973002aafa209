"""Printing the loops stage as WGSL. Each kernel is a shader of its own, under a heading.

Every buffer is an array of 32-bit words. Argument `n` is bound at `n`, from a little before its
start, and the uniform `starts` after the last says by how many words. A vector is its lanes.

A driver may rearrange float arithmetic, and lavapipe does cancel the `x + c - c` that rounds `x`.
So each float is XORed with a zero that follows the starts, which no driver can see through.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any, NamedTuple

from xdsl.dialects import arith, func, gpu, memref, scf, vector
from xdsl.dialects.builtin import AnyFloat, DenseIntOrFPElementsAttr, IntegerAttr, VectorType
from xdsl.ir import Attribute, Block, Operation, SSAValue

from qnnc.artifact.gpu_plan import GRID_WIDTH, KERNEL_HEADING
from qnnc.codegen.gpu import wgsl_scalars as scalars
from qnnc.codegen.gpu.hardware import BLOCK_THREADS
from qnnc.dialects import kernel
from qnnc.dialects.kernel.gpu import ALIGNMENT, is_read_and_written
from qnnc.dialects.program import Program
from qnnc.errors import ModelError

_NAME = re.compile(r"\w+", re.ASCII)


def to_wgsl(program: Program) -> str:
    return "\n".join(_Shader(function).text() for function in program.kernels)


class _Buffer(NamedTuple):
    name: str
    start: str = ""
    is_atomic: bool = False
    """Threads that write parts of one word must not undo each other's."""


def _element(value: SSAValue) -> Attribute:
    return getattr(value.type, "element_type", value.type)


def _lane_count(value: SSAValue) -> int:
    return value.type.element_count() if isinstance(value.type, VectorType) else 1


def _moves_whole_words(access: Operation, buffer: SSAValue) -> bool:
    alignment = access.attributes.get(ALIGNMENT)
    is_aligned = isinstance(alignment, IntegerAttr) and alignment.value.data >= 4
    return is_aligned or scalars.bits_of(_element(buffer)) >= 32


class _Shader:
    def __init__(self, function: func.FuncOp) -> None:
        self._function = function
        self._declarations: list[str] = []
        self._lines: list[str] = []
        self._depth, self._count = 1, 0
        self._lanes: dict[SSAValue, list[str]] = {}
        self._words: dict[SSAValue, list[str]] = {}
        """The bits of the vectors that were loaded as whole words."""
        self._buffers: dict[SSAValue, _Buffer] = {}
        self._rereads = any(map(is_read_and_written, function.args))

    def text(self) -> str:
        arguments, name = self._function.args, self._function.sym_name.data
        if not _NAME.fullmatch(name):
            raise ModelError(f"a kernel's name must be letters, digits and underscores: {name!r}")
        for argument in arguments:
            self._bind(argument)
        self._declarations.append(
            f"@group(0) @binding({len(arguments)}) "
            f"var<uniform> starts: array<vec4<u32>, {len(arguments) // 4 + 1}>;"
        )
        self._line(f"let zero = starts[{len(arguments) // 4}][{len(arguments) % 4}];")
        self._block(self._function.body.block)
        head = (
            f"@compute @workgroup_size({BLOCK_THREADS})\n"
            "fn main(@builtin(workgroup_id) block: vec3<u32>, "
            "@builtin(local_invocation_index) thread: u32) {"
        )
        return "\n".join([KERNEL_HEADING + name, *self._declarations, head, *self._lines, "}\n"])

    def _bind(self, argument: Any) -> None:
        number = argument.index
        is_atomic = any(
            isinstance(use.operation, memref.StoreOp | vector.StoreOp)
            and not _moves_whole_words(use.operation, argument)
            for use in argument.uses
        )
        word, name = "atomic<u32>" if is_atomic else "u32", f"buffer{number}"
        self._declarations.append(
            f"@group(0) @binding({number}) var<storage, read_write> {name}: array<{word}>;"
        )
        start = self._let(f"starts[{number // 4}][{number % 4}]")
        self._buffers[argument] = _Buffer(name, f"{start} + ", is_atomic)

    def _line(self, text: str) -> None:
        self._lines.append("  " * self._depth + text)

    def _let(self, expression: str, keyword: str = "let") -> str:
        self._count += 1
        self._line(f"{keyword} v{self._count} = {expression};")
        return f"v{self._count}"

    def _define(self, expression: str, type: Attribute) -> str:
        if isinstance(type, AnyFloat):
            bits = f"{scalars.to_bits(expression, type)} ^ u{type.bitwidth}(zero)"
            expression = scalars.from_bits(bits, type)
        return self._let(expression)

    @contextmanager
    def _nested(self, head: str) -> Iterator[None]:
        self._line(f"{head} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self._line("}")

    def _scalar(self, value: SSAValue) -> str:
        return self._lanes[value][0]

    def _block(self, block: Block) -> None:
        for op in block.ops:
            if op is not block.last_op and (lanes := self._op(op)) is not None:
                self._lanes[op.results[0]] = lanes

    def _op(self, op: Operation) -> list[str] | None:
        """Print an op, and return its result's lanes if that is still to be noted."""
        lanes = self._lanes
        match op:
            case scf.ForOp():
                return self._for(op)
            case scf.IfOp() if not op.results and not op.false_region.blocks:
                with self._nested(f"if {self._scalar(op.cond)}"):
                    return self._block(op.true_region.block)
            case scf.WhileOp() if not op.operands:
                return self._while(op)
            case gpu.BarrierOp():
                return self._line("workgroupBarrier();" + " storageBarrier();" * self._rereads)
            case gpu.BlockIdOp():
                return [self._let(f"block.y * {GRID_WIDTH}u + block.x")]
            case gpu.ThreadIdOp():
                return ["thread"]
            case memref.ExtractAlignedPointerAsIndexOp():  # there are none, so no two are equal
                return [f"{[*self._buffers].index(op.source)}u"]
            case memref.AllocaOp():
                return self._declare(op)
            case memref.LoadOp() | vector.LoadOp():
                return self._load(op, *op.operands)
            case memref.StoreOp() | vector.StoreOp():
                return self._store(op, *op.operands)
            case arith.ConstantOp():
                return self._constant(op.value, op.result)
            case vector.BroadcastOp():
                return lanes[op.source] * _lane_count(op.vector)
            case vector.ExtractOp():
                return [lanes[op.vector][op.static_position.get_values()[0]]]
            case vector.InsertOp():
                at = op.static_position.get_values()[0]
                return [*lanes[op.dest][:at], *lanes[op.source], *lanes[op.dest][at + 1 :]]
            case vector.ShuffleOp():
                return [[*lanes[op.v1], *lanes[op.v2]][at] for at in op.mask.get_values()]
            case vector.BitcastOp():
                return self._bitcast(op.source, op.result)
            case kernel.DotWordsOp() if len(op.operands) == 3:
                total, lhs, rhs = map(self._scalar, op.operands)
                return [self._let(f"{total} + bitcast<u32>(dot4I8Packed({lhs}, {rhs}))")]
        formula, type = _formula(op), _element(op.results[0])
        operands = list(zip(*(lanes[operand] for operand in op.operands), strict=True))
        results = {each: self._define(formula(*each), type) for each in dict.fromkeys(operands)}
        return [results[each] for each in operands]

    def _for(self, op: scf.ForOp) -> None:
        body, (start, stop, step) = op.body.block, map(self._scalar, (op.lb, op.ub, op.step))
        assert body.last_op is not None
        carried = [[self._let(lane, "var") for lane in self._lanes[each]] for each in op.iter_args]
        index = self._let(start, "var")
        with self._nested(f"for (; {index} < {stop}; {index} += {step})"):
            for argument, variables in zip(body.args, [[index], *carried], strict=True):
                self._lanes[argument] = list(map(self._let, variables))
            self._block(body)
            for variables, value in zip(carried, body.last_op.operands, strict=True):
                for variable, lane in zip(variables, self._lanes[value], strict=True):
                    self._line(f"{variable} = {lane};")
        self._lanes.update(zip(op.results, carried, strict=True))

    def _while(self, op: scf.WhileOp) -> None:
        test = op.before_region.block
        assert test.last_op is not None
        with self._nested("loop"):
            self._block(test)
            self._line(f"if !{self._scalar(test.last_op.operands[0])} {{ break; }}")
            self._block(op.after_region.block)

    def _constant(self, value: Any, result: SSAValue) -> list[str]:
        is_vector = isinstance(value, DenseIntOrFPElementsAttr)
        numbers = value.get_values() if is_vector else [value.value.data]
        spelt = [scalars.constant(number, _element(result)) for number in numbers]
        names = {each: self._define(each, _element(result)) for each in dict.fromkeys(spelt)}
        return [names[each] for each in spelt]

    def _declare(self, op: memref.AllocaOp) -> None:
        type, name = op.memref.type, f"memory{len(self._buffers)}"
        space = "workgroup" if isinstance(type.memory_space, IntegerAttr) else "private"
        words = -(-prod(type.get_shape()) * scalars.bits_of(type.element_type) // 32)
        self._declarations.append(f"var<{space}> {name}: array<u32, {words}>;")
        self._buffers[op.memref] = _Buffer(name)

    def _word(self, buffer: SSAValue, index: str, extra: int = 0) -> str:
        """The word that holds an element, or one after it."""
        (name, start, _), bits = self._buffers[buffer], scalars.bits_of(_element(buffer))
        scale = "" if bits == 32 else " * 2u" if bits == 64 else f" / {32 // bits}u"
        return f"{name}[{start}{index}{scale}{f' + {extra}u' * bool(extra)}]"

    def _read(self, buffer: SSAValue, index: str, extra: int = 0) -> str:
        word = self._word(buffer, index, extra)
        return self._let(f"atomicLoad(&{word})" if self._buffers[buffer].is_atomic else word)

    def _parts(self, index: SSAValue, count: int, bits: int) -> Iterator[tuple[str, str]]:
        """For each narrow element, its index and its place in its word."""
        for lane in range(count):
            at = self._let(f"{self._scalar(index)} + {lane}u")
            yield at, self._let(f"{at} % {32 // bits}u * {bits}u")

    def _load(self, op: Operation, buffer: SSAValue, index: SSAValue) -> list[str]:
        result, bits = op.results[0], scalars.bits_of(_element(buffer))
        if not _moves_whole_words(op, buffer):
            parts = self._parts(index, _lane_count(result), bits)
            return [_field(self._read(buffer, at), shift, bits) for at, shift in parts]
        extras = range(_lane_count(result) * bits // 32)
        self._words[result] = [self._read(buffer, self._scalar(index), each) for each in extras]
        return _unpacked(self._words[result], _element(result))

    def _store(self, op: Operation, value: SSAValue, buffer: SSAValue, index: SSAValue) -> None:
        bits, is_atomic = scalars.bits_of(_element(buffer)), self._buffers[buffer].is_atomic
        if _moves_whole_words(op, buffer):
            for extra, word in enumerate(self._packed(value)):
                place = self._word(buffer, self._scalar(index), extra)
                self._line(f"atomicStore(&{place}, {word});" if is_atomic else f"{place} = {word};")
            return
        lanes = self._lanes[value]
        for lane, (at, shift) in zip(lanes, self._parts(index, len(lanes), bits), strict=True):
            self._line(f"atomicAnd(&{self._word(buffer, at)}, ~({2**bits - 1}u << {shift}));")
            self._line(f"atomicOr(&{self._word(buffer, at)}, {lane} << {shift});")

    def _bitcast(self, source: SSAValue, result: SSAValue) -> list[str]:
        old, new = _element(source), _element(result)
        if scalars.bits_of(old) == scalars.bits_of(new):
            lanes = (scalars.to_bits(lane, old) for lane in self._lanes[source])
            return [scalars.from_bits(lane, new) for lane in lanes]
        return _unpacked(map(self._let, self._packed(source)), new)[: _lane_count(result)]

    def _packed(self, value: SSAValue) -> Sequence[str]:
        if value in self._words:
            return self._words[value]
        bits = scalars.bits_of(_element(value))
        lanes = [scalars.to_bits(lane, _element(value)) for lane in self._lanes[value]]
        if bits >= 32:
            halves = ("u32({})", "u32({} >> 32u)") if bits == 64 else ("{}",)
            return [half.format(lane) for lane in lanes for half in halves]
        groups = (lanes[first : first + 32 // bits] for first in range(0, len(lanes), 32 // bits))
        return [
            " | ".join(f"({lane} << {at * bits}u)" for at, lane in enumerate(group))
            for group in groups
        ]


def _field(word: str, shift: str, bits: int) -> str:
    return f"(({word} >> {shift}) & {2**bits - 1}u)"


def _unpacked(words: Iterable[str], type: Attribute) -> list[str]:
    """Expressions rather than names, so that a lane which nothing reads costs nothing."""
    lanes, bits = list(words), scalars.bits_of(type)
    if bits == 64:
        pairs = zip(lanes[::2], lanes[1::2], strict=True)
        lanes = [f"(u64({low}) | (u64({high}) << 32u))" for low, high in pairs]
    elif bits < 32:
        lanes = [_field(word, f"{at}u", bits) for word in lanes for at in range(0, 32, bits)]
    return [scalars.from_bits(lane, type) for lane in lanes]


def _formula(op: Operation) -> Callable[..., str]:
    """From one lane of each operand to that of the result."""
    if not op.operands or len(op.results) != 1 or op.regions:
        raise ModelError(f"{op.name} is not an op of the loops stage")
    old, new = _element(op.operands[-1]), _element(op.results[0])
    match op:
        case kernel.CastOp():
            return lambda a: scalars.cast(op.kind.data, old, new, a)
        case arith.IndexCastOp():
            is_wider = scalars.bits_of(new) > scalars.bits_of(old)
            return lambda a: scalars.cast("sext" if is_wider else "trunc", old, new, a)
        case kernel.CompareOp():
            return lambda a, b: scalars.compare(op.predicate.data, old, a, b)
        case arith.CmpiOp():
            predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
            return lambda a, b: scalars.compare(predicate, old, a, b)
        case kernel.SelectOp():
            return lambda mask, chosen, otherwise: f"select({otherwise}, {chosen}, {mask})"
    return lambda *operands: scalars.compute(op, new, *operands)
