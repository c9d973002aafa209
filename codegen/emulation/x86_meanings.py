"""What x86's instructions compute, in LLVM IR that any CPU runs."""

import numpy as np

from qnnc.codegen.instructions import ByteShuffle, DotProduct, Pack


def meaning(
    name: str, instruction: DotProduct | ByteShuffle | Pack, operand_types: list[str]
) -> str:
    """The definition of a function that takes and returns what the intrinsic does."""
    if isinstance(instruction, ByteShuffle):
        return _byte_shuffle(name, instruction)
    if isinstance(instruction, Pack):
        return _pack(name, instruction)
    return _dot_product(name, instruction, operand_types)


def _dot_product(name: str, instruction: DotProduct, operand_types: list[str]) -> str:
    """Its operands are the sums if it takes them, the lhs and the rhs."""
    count = instruction.lanes * instruction.depth
    depth, bits = (2, 16) if instruction.saturates else (instruction.depth, 32)
    lanes = count // depth
    sums, products, result = f"<{lanes} x i32>", f"<{count} x i32>", f"<{lanes} x i{bits}>"
    types = dict[str, str](zip(("rhs", "lhs", "sums"), reversed(operand_types), strict=False))
    parameters = ", ".join(f"{type} %{operand}" for operand, type in reversed(types.items()))

    lines = [f"define internal {result} {name}({parameters}) alwaysinline {{"]
    for side, dtype in (("lhs", np.dtype(instruction.lhs)), ("rhs", np.dtype(instruction.rhs))):
        narrow = f"<{count} x i{8 * dtype.itemsize}>"
        extend = "zext" if dtype.kind == "u" else "sext"
        lines.append(f"%{side}.narrow = bitcast {types[side]} %{side} to {narrow}")
        lines.append(f"%{side}.wide = {extend} {narrow} %{side}.narrow to {products}")
    lines.append(f"%products = mul {products} %lhs.wide, %rhs.wide")
    total = "%sums" if "sums" in types else "zeroinitializer"
    for step in range(depth):
        mask = ", ".join(f"i32 {lane * depth + step}" for lane in range(lanes))
        lines.append(
            f"%term{step} = shufflevector {products} %products, {products} poison, {sums} <{mask}>"
        )
        lines.append(f"%total{step} = add {sums} {total}, %term{step}")
        total = f"%total{step}"
    if instruction.saturates:
        lines.append(f"%capped = call {sums} @llvm.smin({sums} {total}, {sums} splat (i32 32767))")
        lines.append(f"%held = call {sums} @llvm.smax({sums} %capped, {sums} splat (i32 -32768))")
        lines.append(f"%saturated = trunc {sums} %held to {result}")
        total = "%saturated"
    return "\n".join([*lines, f"ret {result} {total}", "}\n"])


def _byte_shuffle(name: str, instruction: ByteShuffle) -> str:
    """Each run of `entries` lanes reads its own part of the table. A negative index gives 0.

    It stays a call with a loop, because a table of 256 entries takes sixteen of these.
    """
    vector, entries = f"<{instruction.lanes} x i8>", instruction.entries
    return f"""
define internal {vector} {name}({vector} %table, {vector} %indices) noinline {{
start:
  %entries = alloca {vector}
  %lanes = alloca {vector}
  store {vector} %table, ptr %entries
  store {vector} %indices, ptr %lanes
  br label %next
next:
  %lane = phi i8 [ 0, %start ], [ %following, %next ]
  %place = getelementptr i8, ptr %lanes, i8 %lane
  %index = load i8, ptr %place
  %part = and i8 %lane, {-entries}
  %within = and i8 %index, {entries - 1}
  %position = or i8 %part, %within
  %source = getelementptr i8, ptr %entries, i8 %position
  %entry = load i8, ptr %source
  %is_negative = icmp slt i8 %index, 0
  %chosen = select i1 %is_negative, i8 0, i8 %entry
  store i8 %chosen, ptr %place
  %following = add i8 %lane, 1
  %is_finished = icmp eq i8 %following, {instruction.lanes}
  br i1 %is_finished, label %done, label %next
done:
  %result = load {vector}, ptr %lanes
  ret {vector} %result
}}
"""


def _pack(name: str, instruction: Pack) -> str:
    limits, lanes = np.iinfo(instruction.narrow), instruction.lanes
    wide = f"i{2 * limits.bits}"
    one, both, result = (
        f"<{lanes} x {wide}>",
        f"<{2 * lanes} x {wide}>",
        f"<{2 * lanes} x i{limits.bits}>",
    )
    order = np.arange(2 * lanes).reshape(2, -1, 64 // limits.bits).swapaxes(0, 1).flat
    mask = ", ".join(f"i32 {lane}" for lane in order)
    return f"""
define internal {result} {name}({one} %first, {one} %second) alwaysinline {{
  %both = shufflevector {one} %first, {one} %second, <{2 * lanes} x i32> <{mask}>
  %capped = call {both} @llvm.smin({both} %both, {both} splat ({wide} {limits.max}))
  %held = call {both} @llvm.smax({both} %capped, {both} splat ({wide} {limits.min}))
  %result = trunc {both} %held to {result}
  ret {result} %result
}}
"""
