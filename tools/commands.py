"""What `qopt` and `qnnc` share: options, and how a command ends."""

import argparse
import os
import sys
from collections.abc import Callable

from qnnc.errors import QnncError


def run_command(name: str, command: Callable[[], None]) -> int:
    """The exit status. A user's mistake is a short message, never a traceback."""
    try:
        command()
        sys.stdout.flush()
    except QnncError as error:
        print(f"{name}: error: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print(f"{name}: error: out of memory", file=sys.stderr)
        return 1
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. Python must not flush to it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    return 0


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
    return int(text)


def _named_shape(text: str) -> tuple[str, tuple[int | None, ...]]:
    name, equals, sizes = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=1x3x224x224, not {text!r}")
    words = sizes.split("x") if sizes else []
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
