"""Functions of LLVM IR that evaluate sizes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from qnnc.artifact.sizes import evaluate


class CheckedCode:
    """Straight-line 64-bit arithmetic, which notes any overflow and any value out of range."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.is_valid = "true"

    def emit(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def element(self, array: str, index: int, type: str = "i64") -> str:
        return self.emit(f"getelementptr {type}, ptr {array}, i64 {index}")

    def load(self, array: str, index: int) -> "Value":
        return Value(self, self.emit(f"load i64, ptr {self.element(array, index)}"))

    def load_each(self, array: str, names: Sequence[str]) -> dict[str, "Value"]:
        return {name: self.load(array, index) for index, name in enumerate(names)}

    def store(self, value: "Value | int", array: str, index: int) -> None:
        self.lines.append(f"store i64 {self.value(value).name}, ptr {self.element(array, index)}")

    def evaluate(self, size: int, values: Mapping[str, "Value | int"]) -> "Value":
        return self.value(evaluate(size, values))

    def function(self, signature: str, result: str = "void") -> str:
        return "\n".join([f"define internal {signature} #0 {{", *self.lines, f"ret {result}", "}"])

    def refuse_if(self, fault: str) -> None:
        self.is_valid = self.emit(f"select i1 {fault}, i1 false, i1 {self.is_valid}")

    def value(self, value: "Value | int") -> "Value":
        if isinstance(value, Value):
            return value
        if abs(value) >= 2**63:
            self.refuse_if("true")
            return Value(self, "1")
        return Value(self, str(value))

    def within(self, value: "Value", low: int, high: int = 2**63 - 1) -> "Value":
        self.refuse_if(self.emit(f"icmp slt i64 {value.name}, {low}"))
        self.refuse_if(self.emit(f"icmp sgt i64 {value.name}, {high}"))
        return value

    def checked(self, operation: str, lhs: "Value", rhs: "Value | int") -> "Value":
        operands = f"i64 {lhs.name}, i64 {self.value(rhs).name}"
        pair = self.emit(f"call {{ i64, i1 }} @llvm.{operation}.with.overflow.i64({operands})")
        self.refuse_if(self.emit(f"extractvalue {{ i64, i1 }} {pair}, 1"))
        return Value(self, self.emit(f"extractvalue {{ i64, i1 }} {pair}, 0"))


@dataclass(frozen=True)
class Value:
    code: CheckedCode
    name: str

    def __add__(self, other: "Value | int") -> "Value":
        return self.code.checked("sadd", self, other)

    def __mul__(self, other: "Value | int") -> "Value":
        return self.code.checked("smul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __floordiv__(self, divisor: int) -> "Value":
        """A size's dividend is never negative, and its divisor is a positive constant."""
        quotient = self.code.emit(f"udiv i64 {self.name}, {self.code.value(divisor).name}")
        return Value(self.code, quotient)
