"""Writes the parts of the manual that come from the code.

Those are what stands between `<!-- generated: NAME -->` and `<!-- end -->`, and the output of the
commands in the tutorial.
"""

import contextlib
import inspect
import io
import re
import shlex
import subprocess
import tempfile
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation

from qnnc.dialects.base import TYPES, TensorOp
from qnnc.dialects.kernel import KERNEL
from qnnc.dialects.nn import NN
from qnnc.dialects.qnn import QNN
from qnnc.frontend.tflite.ops import CONVERTERS as TFLITE_CONVERTERS
from qnnc.lowering.pipeline import PASSES
from qnnc.tools import qopt
from qnnc.tools.pass_registry import Pass, documentation, usage
from qnnc.tools.universe import UNIVERSE

DOCS = Path(__file__).resolve().parent
REFERENCES = DOCS / "dialects.md", DOCS / "passes.md", DOCS / "tflite.md"
TUTORIAL = DOCS / "tutorial.md"


def _paragraphs(docstring: str) -> Iterator[str]:
    for paragraph in docstring.split("\n\n"):
        if paragraph.startswith(" "):
            yield f"```text\n{textwrap.dedent(paragraph)}\n```"
        else:
            yield paragraph


def _meaning(op: type[IRDLOperation]) -> str:
    """The docstring of the op, or of the family that it belongs to."""
    family = op.__mro__[: op.__mro__.index(TensorOp if issubclass(op, TensorOp) else IRDLOperation)]
    return next((inspect.cleandoc(each.__doc__) for each in family if each.__doc__), "")


def _syntax(op: type[IRDLOperation]) -> str:
    """The op's assembly format, as it reads in the IR."""
    definition = op.get_irdl_definition()
    values = {name for name, _ in (*definition.operands, *definition.results)}
    flags = {
        name for name, each in definition.properties.items() if each.constr.verifies(UnitAttr())
    }

    def spell(token: str) -> str:
        if (name := token.strip("$^")) in values and token[0] == "$":
            return f"%{name}"
        if token[0] == "$":
            return "" if name in flags else name.upper()
        marks = {"(": "{", ")?": "}", "attr-dict": "", "attr-dict-with-keyword": ""}
        return marks.get(token, token.strip("`").replace("$", "%"))

    text = (definition.assembly_format or "").removesuffix(TYPES)
    tokens = re.findall(r"`[^`]*`|[\w-]+\(.*?\)|\)\?|\(|[^\s()]+", text)
    spelt = " ".join(filter(str.strip, map(spell, tokens)))
    return re.sub(r" (?=[(),\]}])|(?<=[(\[{]) ", "", spelt)


def _ops(dialect: Dialect) -> Iterator[str]:
    families: dict[tuple[str, str], list[str]] = {}
    for op in sorted(dialect.operations, key=lambda op: op.name):
        families.setdefault((_meaning(op), _syntax(op)), []).append(op.name)
    for (meaning, syntax), names in families.items():
        yield "### " + ", ".join(names)
        yield f"```mlir\n{names[0]} {syntax}".rstrip() + "\n```"
        yield from filter(None, _paragraphs(meaning))


def _passes() -> Iterator[str]:
    def entry(kind: Pass) -> Iterator[str]:
        yield f"### {kind.name}"
        if usage(kind) != kind.name:
            yield f"`{usage(kind)}`"
        yield from _paragraphs(documentation(kind))

    for stage, kinds in PASSES.items():
        yield f"## The {stage} stage"
        yield "In order: " + ", ".join(f"`{kind.name}`" for kind in kinds) + "."
        for kind in dict.fromkeys(kinds):
            yield from entry(kind)
    yield "## Others"
    listed = {kind for kinds in PASSES.values() for kind in kinds}
    for get in UNIVERSE.all_passes.values():
        if get() not in listed:
            yield from entry(get())


def _tflite_ops() -> Iterator[str]:
    families: dict[str, list[str]] = {}
    for name, converter in sorted(TFLITE_CONVERTERS.items()):
        families.setdefault(converter.__module__.rpartition(".")[2], []).append(name)
    rows = [
        f"| {family.replace('_', ' ').capitalize()} | {', '.join(names)} |"
        for family, names in sorted(families.items())
    ]
    yield "\n".join(["| Family | Ops |", "|---|---|", *rows])


_SECTIONS: dict[str, Callable[[], Iterator[str]]] = {
    "qnn": lambda: _ops(QNN),
    "nn": lambda: _ops(NN),
    "kernel": lambda: _ops(KERNEL),
    "passes": _passes,
    "tflite": _tflite_ops,
}


def with_references(page: str) -> str:
    def section(match: re.Match[str]) -> str:
        return "\n\n".join(
            [f"<!-- generated: {match[1]} -->", *_SECTIONS[match[1]](), "<!-- end -->"]
        )

    return re.sub(r"<!-- generated: (\w+) -->.*?<!-- end -->", section, page, flags=re.DOTALL)


def _output(command: str) -> str:
    """A leading `qopt` runs in this process, which saves starting one."""
    printed = io.TextIOWrapper(buffer := io.BytesIO(), write_through=True)
    if command.startswith("qopt "):
        first, _, rest = command.partition(" | ")
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            if qopt.main(shlex.split(first)[1:]):
                raise RuntimeError(f"{first} failed: {buffer.getvalue().decode()}")
        command = rest or "cat"
    shell = subprocess.run(
        command, shell=True, input=buffer.getvalue(), stdout=subprocess.PIPE, check=True
    )
    return shell.stdout.decode().expandtabs()


def with_outputs(page: str) -> str:
    """Runs the page's Python and its `$` commands, in order, in an empty folder."""

    def block(match: re.Match[str]) -> str:
        if match[1] == "python":
            exec(match[2], variables)
            return match[0]
        commands = re.findall(r"^\$ (.*)", match[2], re.MULTILINE)
        return "```console\n" + "".join(f"$ {each}\n{_output(each)}" for each in commands) + "```"

    variables: dict[str, object] = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return re.sub(r"```(python|console)\n(.*?)```", block, page, flags=re.DOTALL)


if __name__ == "__main__":
    for path in REFERENCES:
        path.write_text(with_references(path.read_text()))
    TUTORIAL.write_text(with_outputs(TUTORIAL.read_text()))
