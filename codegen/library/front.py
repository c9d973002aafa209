"""The front of a library, which leads to the code for each of its targets.

In a fleet each target has a whole interface of its own, whose names start with its *scope*.
"""

import re
from collections.abc import Sequence

from qnnc.artifact import abi
from qnnc.codegen.library.constants import array_constant
from qnnc.codegen.machine_code import read_ir
from qnnc.codegen.targets import Target

_API_FUNCTION = re.compile(r"^define (\w+) @(api\.\w+)\(([^)]*)\)", re.MULTILINE)


def scopes_for(count: int) -> list[str]:
    """A lone target's interface is the library's."""
    return [""] if count == 1 else [f"member{index}." for index in range(count)]


def front_ir(scopes: Sequence[str], api: str, target: Target) -> list[str]:
    """`api` is the IR of any target's interface."""
    if len(scopes) == 1:
        return _internals(scopes)
    checks = [f"@{scope}api.missing_feature" for scope in scopes]
    return [
        *_internals(scopes),
        read_ir("qnnc.codegen.library", "front.ll", target),
        array_constant("@front.checks", "ptr", checks),
        f"@front.last = private constant i32 {len(scopes) - 1}",
        *(line for each in _API_FUNCTION.findall(api) for line in _forwarding(scopes, *each)),
    ]


def _internals(scopes: Sequence[str]) -> list[str]:
    tables = [f"@{scope}internals" for scope in scopes]
    return [
        *(f"{table} = external constant ptr" for table in tables),
        array_constant("@front.internals", "ptr", [*tables, "null"]),
        f"define ptr @api.{abi.INTERNALS}(i32 %index) #0 {{",
        f"%place = call i32 @llvm.umin.i32(i32 %index, i32 {len(scopes)})",
        "%slot = getelementptr ptr, ptr @front.internals, i32 %place",
        "%table = load ptr, ptr %slot",
        "ret ptr %table",
        "}",
    ]


def _forwarding(scopes: Sequence[str], result: str, name: str, parameters: str) -> list[str]:
    functions = [f"@{scope}{name}" for scope in scopes]
    call = f"tail call {result} %front.function({parameters})"
    return [
        *(f"declare {result} {function}({parameters})" for function in functions),
        array_constant(f"@front.{name}", "ptr", functions),
        f"define {result} @{name}({parameters}) #0 {{",
        "%front.index = call i32 @front.chosen()",
        f"%front.slot = getelementptr ptr, ptr @front.{name}, i32 %front.index",
        "%front.function = load ptr, ptr %front.slot",
        call if result == "void" else f"%front.result = {call}",
        "ret void" if result == "void" else f"ret {result} %front.result",
        "}",
    ]
