"""A library's C header."""

import re
from codecs import BOM_UTF8
from importlib import resources
from string import Template, ascii_letters, digits

from qnnc.artifact.sizes import spell_condition, symbols_of
from qnnc.codegen.library.constants import encoded
from qnnc.codegen.library.interface import Interface, Tensor

# Neither a backslash nor the `?` of a trigraph, which could join the next line to a comment.
_PLAIN = frozenset((ascii_letters + digits + " _.,:/+-*<=()[]'").encode())

_FIRST_LINE = re.compile(rb"// A model for the target \S+, written by qnnc\. Do not edit\.")


def is_generated(start: bytes) -> bool:
    """Whether a file that starts like this is a header that any release wrote."""
    return _FIRST_LINE.match(start.removeprefix(BOM_UTF8)) is not None


def c_header(interface: Interface, targets: str) -> str:
    summary = [
        f'size {index}: "{_escaped(name)}"' + ", which may be 0" * (name in interface.may_be_0)
        for index, name in enumerate(interface.symbols)
    ]
    for kind, tensors in (("input", interface.inputs), ("output", interface.outputs)):
        summary += [
            f'{kind} {index}: "{_escaped(each.name)}", {each.dtype}[{_shape(each)}]'
            + ", which the context holds" * each.is_held
            for index, each in enumerate(tensors)
        ]
    summary += [
        f"needs {_escaped(spell_condition(each))}"
        for each in interface.conditions
        if symbols_of(each).isdisjoint(interface.decided)  # the caller can do nothing about those
    ]

    return _template("header.h").substitute(
        target=targets,
        summary="\n".join(f"// {line}" for line in summary),
        prefix=interface.prefix,
        PREFIX=interface.prefix.upper(),
        input_count=len(interface.inputs),
        output_count=len(interface.outputs),
        size_count=len(interface.symbols),
        max_rank=interface.max_rank,
        stream=_stream_declarations(interface),
    )


def _stream_declarations(interface: Interface) -> str:
    summary = [f"// input {each.input} follows output {each.output}" for each in interface.state]
    text = _template("stream.h").substitute(prefix=interface.prefix, summary="\n".join(summary))
    return text if interface.state else ""


def _template(name: str) -> Template:
    return Template(resources.files("qnnc.codegen.library").joinpath(name).read_text("utf-8"))


def _shape(tensor: Tensor) -> str:
    sizes = (
        f"<= {size}" if axis == tensor.padded_axis else str(size)
        for axis, size in enumerate(tensor.shape)
    )
    return _escaped(", ".join(sizes))


def _escaped(text: str) -> str:
    return "".join(chr(byte) if byte in _PLAIN else f"\\{byte:03o}" for byte in encoded(text))
