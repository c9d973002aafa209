"""What `qopt` and `qnnc` share: options, and how a command ends."""

import argparse
import ast
import errno
import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from io import TextIOWrapper

from qnnc.errors import QnncError
from qnnc.tools.tables import printable

_LONG_WORD = re.compile(r"(\S{300})\S{100,}(\S{50})")
_OUTPUTS_ARGUMENT = re.compile(r"(?<=cut the graph with\n  )outputs=(\[.*\])$")


def run_command(name: str, command: Callable[[], None]) -> int:
    """The exit status. A user's mistake is a short message, never a traceback."""
    if isinstance(sys.stdout, TextIOWrapper):  # its encoding may lack the letters of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command()
        sys.stdout.flush()
    except QnncError as error:
        message = _OUTPUTS_ARGUMENT.sub(_as_option, str(error))
    except MemoryError as error:
        message = f"out of memory: {error}".removesuffix(": ")
    except BrokenPipeError:
        _discard_output()  # the reader has seen enough, as `head` does
        return 141
    except OSError as error:
        if error.errno != errno.ENOSPC or error.filename:
            raise
        _discard_output()
        message = f"cannot write the output: {error.strerror}"
    except KeyboardInterrupt:
        return 130
    else:
        return 0
    lines = map(printable, _LONG_WORD.sub(r"\1...\2", message).split("\n"))
    print(f"{name}: error: ", "\n".join(lines), sep="", file=sys.stderr)
    return 1


def _as_option(argument: re.Match[str]) -> str:
    """A refusal says where to cut a graph in the words of `qnnc.compile`."""
    return shlex.join(["--output-names", *ast.literal_eval(argument[1])])


def _discard_output() -> None:
    """Python must not try to flush it again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def refuse_compile_options(options: argparse.Namespace, allowed: Sequence[str] = ()) -> None:
    """For a model that is a `.qnnc` file."""
    for option in ("output_names", "strict", "tuning", "shape"):
        if getattr(options, option) and option not in allowed:
            flag = "--" + option.replace("_", "-")
            raise QnncError(f"{options.model} is already compiled, so {flag} does not apply")


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)


def _named_shape(text: str) -> tuple[str, tuple[int | None, ...]]:
    name, equals, sizes = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=1x3x224x224, not {text!r}")
    words = re.split("[x,]", sizes) if sizes else []
    return name, tuple(None if word == "?" else positive_integer(word) for word in words)


def add_graph_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shape",
        action="append",
        type=_named_shape,
        default=[],
        metavar="NAME=1x3x224x224",
        help="fix an input's symbolic sizes, or leave one with ?; may be repeated",
    )
    parser.add_argument(
        "--output-names", nargs="+", metavar="NAME", help="cut an ONNX graph at these tensors"
    )
