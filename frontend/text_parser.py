"""xDSL's parser, mended where it misreads text, and where a short text could exhaust it."""

import re
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects.builtin import (
    AnyFloat,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerType,
    ModuleOp,
    StringAttr,
    VectorType,
)
from xdsl.ir import Attribute
from xdsl.parser import AttrParser, Parser
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind

from qnnc.artifact.limits import MAX_INTEGER_BITS, MAX_LANES, Allowance
from qnnc.dialects.verification import symptom
from qnnc.errors import QnncError

_NOT_A_SPLAT = re.compile(r'<\s*["\[>/]')
_LONGEST_EXPANSION = 2**20
"""Of all the uses of aliases, in characters, beyond `_EXPANSION_FACTOR` times the text."""
_EXPANSION_FACTOR = 100


def parse_module(context: Context, text: str, origin: str) -> ModuleOp:
    """Whatever is wrong with the text is a `ParseError`."""
    parser = _Parser(context, text, origin)
    try:
        return parser.parse_module()
    except ParseError:
        raise
    except RecursionError:
        message = "the text is nested too deeply"
    except MemoryError:
        message = "out of memory"
    except (QnncError, DiagnosticException, ValueError, NotImplementedError) as error:
        message = str(error)
    except Exception as error:  # the parsers of xDSL's own ops assert and index freely
        message = f"what ends here is malformed ({symptom(error)})"
    parser.raise_error(message)


class _Lexer(MLIRLexer):
    # Possessive. With xDSL's pattern, a missing quote takes time exponential in the line's length.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')

    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        try:
            return super()._lex_string_literal(start_pos)
        except ParseError as error:
            raise ParseError(error.span, "this string has no end, or a wrong escape") from None


class _Aliases(dict[str, Attribute]):
    """Counts what they stand for: thirty lines that each use the last twice make a billion."""

    def __init__(self, lexer: Any) -> None:
        self._lexer = lexer
        self._lengths: dict[str, int] = {}
        self._expanded = self._defined = 0

    def __setitem__(self, name: str, value: Attribute) -> None:
        length = self._lexer.pos + self._expanded
        self._lengths[name], self._defined = length - self._defined, length
        super().__setitem__(name, value)

    def __getitem__(self, name: str) -> Attribute:
        self._expanded += self._lengths[name]
        if self._expanded > _LONGEST_EXPANSION + _EXPANSION_FACTOR * len(self._lexer.input):
            raise ValueError("the aliases are nested too deeply")
        return super().__getitem__(name)


class _Parser(Parser):
    def __init__(self, context: Context, text: str, origin: str) -> None:
        super().__init__(context, "", origin)
        self._parser_state.lexer = _Lexer(Input(text, origin))
        self._resume_from(0)
        self.attribute_aliases = _Aliases(self.lexer)
        self._allowance = Allowance(len(text))

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        if self._current_token.kind is MLIRTokenKind.EOF:
            return ModuleOp([])
        return super().parse_module(allow_implicit_module)

    def parse_optional_attribute(self) -> Attribute | None:
        attribute = super().parse_optional_attribute()
        if isinstance(attribute, BytesAttr):  # any string that is not plain ASCII
            return StringAttr(attribute.data.decode(errors="replace"))
        return attribute

    def parse_optional_type(self) -> Any:
        type = super().parse_optional_type()
        if isinstance(type, VectorType) and not 0 < type.element_count() <= MAX_LANES:
            raise ValueError(f"a vector has from 1 to {MAX_LANES} elements")
        return type

    def _parse_optional_integer_or_float_type(self) -> Any:
        type = super()._parse_optional_integer_or_float_type()
        if isinstance(type, IntegerType) and not 0 < type.bitwidth <= MAX_INTEGER_BITS:
            raise ValueError(f"an integer has from 1 to {MAX_INTEGER_BITS} bits")
        return type

    def _parse_dense_literal_type(self) -> Any:
        type: Any = super()._parse_dense_literal_type()
        self._spend(type)
        return type

    def _spend(self, type: Any) -> None:
        element = type.element_type
        size = 8 if isinstance(element, IndexType) else element.compile_time_size
        self._allowance.spend(type.get_shape(), size)

    def parse_dense_int_or_fp_elements_attr(self, type: Any) -> DenseIntOrFPElementsAttr[Any]:
        """xDSL would make a Python list of a splat's elements."""
        if type is not None:
            self._spend(type)
        if _NOT_A_SPLAT.match(self.lexer.input.content, self.pos):
            return super().parse_dense_int_or_fp_elements_attr(type)
        with self.in_angle_brackets():
            element = self._parse_tensor_literal_element()
        if type is None:
            self.parse_punctuation(":", " in dense attribute")
            type = self._parse_dense_literal_type()
        value: Any = element.to_type(self, type.element_type)
        return DenseIntOrFPElementsAttr.from_list(type, [value])

    class _TensorLiteralElement(Parser._TensorLiteralElement):
        """xDSL prints some floats as their bits in hex, then reads those back as integers."""

        def to_type(self, parser: AttrParser, type: Any) -> Any:
            is_hex = isinstance(self.value, int) and self.span.text.lower().startswith("0x")
            if is_hex and isinstance(type, AnyFloat):
                bits = cast(int, self.value).to_bytes(type.compile_time_size, "little")
                return type.unpack(bits, 1)[0]
            return super().to_type(parser, type)
