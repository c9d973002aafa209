"""IR as text."""

from io import StringIO
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import (
    AnyFloat,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    ModuleOp,
    StringAttr,
)
from xdsl.ir import Attribute
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.mlir_lexer import MLIRTokenKind

from qnnc.dialects.kernel import KERNEL
from qnnc.dialects.nn import NN
from qnnc.dialects.qnn import QNN
from qnnc.dialects.verification import brief, verify
from qnnc.errors import ModelError

_LONGEST_LIST = 100


class _Parser(Parser):
    """Reads what xDSL prints one way and parses another, and text with only comments."""

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        if self._current_token.kind is MLIRTokenKind.EOF:
            return ModuleOp([])
        return super().parse_module(allow_implicit_module)

    def parse_optional_attribute(self) -> Attribute | None:
        attribute = super().parse_optional_attribute()
        if isinstance(attribute, BytesAttr):  # any string that is not plain ASCII
            return StringAttr(attribute.data.decode(errors="replace"))
        return attribute

    class _TensorLiteralElement(Parser._TensorLiteralElement):
        """xDSL prints some floats as their bits in hex, then reads those back as integers."""

        def to_type(self, parser: AttrParser, type: Any) -> Any:
            is_hex = isinstance(self.value, int) and self.span.text.lower().startswith("0x")
            if is_hex and isinstance(type, AnyFloat):
                bits = cast(int, self.value).to_bytes(type.compile_time_size, "little")
                return type.unpack(bits, 1)[0]
            return super().to_type(parser, type)


def create_context() -> Context:
    context = Context()
    for name, dialect in get_all_dialects().items():
        context.register_dialect(name, dialect)
    for dialect in (KERNEL, NN, QNN):
        context.load_dialect(dialect)
    return context


def decode(data: bytes, origin: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ModelError(f"{origin} is not IR text: it is not UTF-8") from None


def parse(text: str, origin: str, context: Context | None = None, first_line: int = 1) -> ModuleOp:
    """Parse and verify a module. `origin` is the file's name, for messages."""
    try:
        module = _Parser(context or create_context(), text, origin).parse_module()
    except ParseError as error:
        # xDSL would quote the whole line, which may hold megabytes of weights.
        location = error.span.get_location()
        line = location.line + first_line - 1
        raise ModelError(f"{origin}:{line}:{location.col + 1}: {brief(error.msg)}") from None
    except RecursionError:
        raise ModelError(f"{origin} is nested too deeply") from None
    except (DiagnosticException, ValueError, OverflowError, NotImplementedError) as error:
        raise ModelError(f"{origin}: {brief(error)}") from None
    verify(module)
    return module


class _WeightPrinter(Printer):
    """Prints large constants from their bytes. xDSL first unpacks them into Python numbers."""

    elide_above: int | None = None

    def print_attribute(self, attribute: Attribute) -> None:
        contents = None
        if isinstance(attribute, DenseIntOrFPElementsAttr):
            contents = self._contents(cast(DenseIntOrFPElementsAttr[Any], attribute))
            if contents is not None:
                self.print_string(f"{contents} : {attribute.type}")
        if contents is None:
            super().print_attribute(attribute)

    def _contents(self, dense: DenseIntOrFPElementsAttr[Any]) -> str | None:
        data = dense.data.data
        if self.elide_above is not None and len(dense) > self.elide_above:
            return "dense_resource<__elided__>"
        if len(dense) < 2 or data == data[: len(data) // len(dense)] * len(dense):
            return None
        # A short list can be a splat by value and not by bits: 0.0 beside -0.0.
        if len(dense) > _LONGEST_LIST or dense.is_splat():
            return f'dense<"0x{data.hex().upper()}">'
        return None


def to_text(module: ModuleOp, generic: bool = False, elide_above: int | None = None) -> str:
    stream = StringIO()
    printer = _WeightPrinter(stream, print_generic_format=generic)
    printer.elide_above = elide_above
    printer.print_op(module)
    return stream.getvalue() + "\n"
