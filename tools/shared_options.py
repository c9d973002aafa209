"""The options that `qopt` and the commands of `qnnc` share."""

import argparse
import ast
import re
import shlex
from collections.abc import Sequence

from qnnc.errors import QnncError

_OUTPUTS_ARGUMENT = re.compile(r"(?<=cut the graph with\n  )outputs=(\[.*\])$")


def spelt_with_options(message: str) -> str:
    """A refusal says where to cut a graph in the words of `qnnc.compile`."""
    return _OUTPUTS_ARGUMENT.sub(
        lambda argument: shlex.join(["--output-names", *ast.literal_eval(argument[1])]), message
    )


def refuse_compile_options(options: argparse.Namespace, allowed: Sequence[str] = ()) -> None:
    """For a model that is a `.qnnc` file."""
    for option in ("output_names", "strict", "tuning", "shape", "quantize_activations"):
        if getattr(options, option, False) and option not in allowed:
            flag = "--" + option.replace("_", "-")
            raise QnncError(f"{options.model} is already compiled, so {flag} does not apply")


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)


def named_pair(text: str) -> tuple[str, str]:
    input, _, output = text.partition("=")
    if not input or not output:
        raise argparse.ArgumentTypeError(f"expected INPUT=OUTPUT, not {text!r}")
    return input, output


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
        "--output-names", nargs="+", metavar="NAME", help="cut the graph at these tensors"
    )
