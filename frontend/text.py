"""IR as text."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from io import BytesIO, StringIO, TextIOWrapper
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    ModuleOp,
)
from xdsl.ir import Attribute
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError

from qnnc.artifact.placeholders import refuse_placeholder
from qnnc.dialects.kernel import KERNEL
from qnnc.dialects.nn import NN
from qnnc.dialects.qnn import QNN
from qnnc.dialects.verification import brief, verify
from qnnc.errors import ModelError
from qnnc.frontend.text_parser import parse_module

_LONGEST_LIST = 100


def create_context() -> Context:
    context = Context()
    for name, dialect in get_all_dialects().items():
        context.register_dialect(name, dialect)
    for dialect in (KERNEL, NN, QNN):
        context.load_dialect(dialect)
    return context


def decode(data: bytes, origin: str) -> str:
    refuse_placeholder(origin, data)
    # Windows PowerShell's `>` writes UTF-16.
    encoding = "utf-16" if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig"
    try:
        return TextIOWrapper(BytesIO(data), encoding).read()
    except UnicodeDecodeError:
        raise ModelError(f"{origin} is not IR text: it is not UTF-8") from None


def parse(text: str, origin: str, context: Context | None = None, first_line: int = 1) -> ModuleOp:
    """Parse and verify a module. `origin` is the file's name, for messages."""
    try:
        module = parse_module(context or create_context(), text, origin)
    except ParseError as error:
        # xDSL would quote the whole line, which may hold megabytes of weights.
        location = error.span.get_location()
        line = location.line + first_line - 1
        raise ModelError(f"{origin}:{line}:{location.col + 1}: {brief(error.msg)}") from None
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
        if self.elide_above is not None and len(dense) > self.elide_above:
            return "dense_resource<__elided__>"
        data = bytes(dense.data.data)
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
