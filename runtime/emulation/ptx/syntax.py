"""Reading PTX text."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from qnnc.errors import QnncError

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*\((.*?)\)[^{]*\{(.*?)^\}", re.DOTALL | re.MULTILINE)
_SHARED = re.compile(r"\.shared\s+\.align\s+(\d+)\s+\.[a-z](\d+)\s+([\w$]+)(?:\[(\d+)\])?")
_LOCAL = re.compile(r"\.local\s+\.align\s+\d+\s+\.b8\s+([\w$]+)\[(\d+)\]")
_REGISTERS = re.compile(r"\.reg\s+\.(\w+)\s+(.*)")
_LABEL = re.compile(r"([\w$]+):")
_INSTRUCTION = re.compile(r"(?:@(!?%?\w+)\s+)?([a-z][\w.:]*)\s*(.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|[^,\s][^,]*")


class PtxError(QnncError):
    """The code did what PTX leaves undefined, or what the interpreter does not know."""


class Instruction(NamedTuple):
    text: str
    guard: str | None
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[str, ...]


@dataclass
class Kernel:
    name: str
    parameters: list[str]
    instructions: list[Instruction] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    branch_targets: dict[str, list[str]] = field(default_factory=dict)
    register_types: dict[str, str] = field(default_factory=dict)
    """By a register's name, or for a numbered family by what comes before the number."""
    shared: dict[str, int] = field(default_factory=dict)
    """Each variable's address."""
    shared_bytes: int = 0
    frame: str | None = None
    """The one variable in which LLVM gathers what a thread has on its stack."""
    frame_bytes: int = 0


def parse(text: str) -> dict[str, Kernel]:
    text = _COMMENT.sub("", text)
    outside = list(_SHARED.finditer(_ENTRY.sub("", text)))
    kernels: dict[str, Kernel] = {}
    for name, parameters, body in _ENTRY.findall(text):
        names = [each.split()[-1] for each in parameters.split(",") if each.strip()]
        kernel = kernels[name] = Kernel(name, names)
        for variable in outside:
            if re.search(rf"(?<![\w$]){re.escape(variable[3])}\b", body):
                _declare_shared(kernel, variable)
        for statement in body.split(";"):
            _read_statement(kernel, statement)
    return kernels


def elements(operand: str) -> list[str]:
    """The parts of `{a, b}`. Any other operand is its own only part."""
    return [each.strip() for each in operand.strip("{}").split(",")]


def _read_statement(kernel: Kernel, statement: str) -> None:
    # LLVM opens a scope only for temporaries that are written before they are read.
    statement = statement.lstrip("{} \t\n").rstrip()
    while label := _LABEL.match(statement):
        kernel.labels[label[1]] = len(kernel.instructions)
        statement = statement[label.end() :].lstrip("{} \t\n")
    if statement.startswith(".branchtargets") and kernel.labels:
        name, _ = kernel.labels.popitem()
        kernel.branch_targets[name] = elements(statement.removeprefix(".branchtargets"))
    elif registers := _REGISTERS.match(statement):
        for name in elements(registers[2]):
            kernel.register_types[name.partition("<")[0]] = registers[1]
    elif variable := _SHARED.match(statement):
        _declare_shared(kernel, variable)
    elif (variable := _LOCAL.match(statement)) and kernel.frame is None:
        kernel.frame, kernel.frame_bytes = variable[1], int(variable[2])
    elif parts := _INSTRUCTION.match(statement):
        opcode, *modifiers = parts[2].split(".")
        operands = tuple("".join(each.split()) for each in _OPERAND.findall(parts[3]))
        text = " ".join(statement.split())
        kernel.instructions.append(Instruction(text, parts[1], opcode, tuple(modifiers), operands))
    elif statement and not statement.startswith(".pragma"):
        raise PtxError(f"{kernel.name}: cannot read `{statement[:80]}`")


def _declare_shared(kernel: Kernel, variable: re.Match[str]) -> None:
    alignment, bits, name, count = variable.groups("1")
    start = kernel.shared[name] = -(-kernel.shared_bytes // int(alignment)) * int(alignment)
    kernel.shared_bytes = start + int(count) * int(bits) // 8
