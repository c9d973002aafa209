"""The IR of a library's stream. stream.ll says what this must add to it."""

from qnnc.artifact.sizes import symbol, symbols_of
from qnnc.codegen.library.checked_code import CheckedCode, Value
from qnnc.codegen.library.constants import array_constant
from qnnc.codegen.library.description import most_bytes
from qnnc.codegen.library.interface import Interface
from qnnc.codegen.machine_code import read_ir
from qnnc.codegen.targets import Target


def stream_ir(interface: Interface, target: Target) -> list[str]:
    if not (state := interface.state):
        return []
    return [
        f"%Shape = type {{ [{interface.max_rank} x i64] }}",
        read_ir("qnnc.codegen.library", "stream.ll", target),
        f"@stream.count = private constant i32 {len(state)}",
        f"@stream.most_bytes = private constant i64 {most_bytes(target)}",
        array_constant("@stream.inputs", "i32", [each.input for each in state]),
        array_constant("@stream.outputs", "i32", [each.output for each in state]),
        _fill_sizes(interface),
    ]


def _fill_sizes(interface: Interface) -> str:
    """A size comes from any tensor that has started. Until one has, it is 0 or the batch."""
    code, values = CheckedCode(), dict[int, str]()
    carried = [each.input for each in interface.state]
    given = [each for index, each in enumerate(interface.inputs) if index not in carried]
    tied = symbols_of(*(size for each in given for size in each.shape))
    own = {symbol(name): index for index, name in enumerate(interface.symbols) if name not in tied}

    for number, each in enumerate(interface.state):
        state = code.emit(f"getelementptr %State, ptr %stream, i32 {number}")
        has_started = code.emit(f"load i1, ptr {state}")
        for axis, size in enumerate(interface.inputs[each.input].shape):
            if (index := own.get(size)) is None:  # pyright: ignore[reportArgumentType]
                continue
            if isinstance(start := each.start[axis], str):
                start = code.load("%sizes", interface.symbols.index(start)).name
            place = code.emit(f"getelementptr %State, ptr {state}, i32 0, i32 1, i32 0, i32 {axis}")
            held, otherwise = code.emit(f"load i64, ptr {place}"), values.get(index, start)
            values[index] = code.emit(f"select i1 {has_started}, i64 {held}, i64 {otherwise}")
    for index, value in values.items():
        code.store(Value(code, value), "%sizes", index)
    return code.function("void @stream.fill_sizes(ptr %stream, ptr %sizes)")
