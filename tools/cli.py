"""The `qnnc` command. It imports next to nothing until it is ready for Ctrl-C."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from qnnc.tools.process import run_command

if TYPE_CHECKING:
    from argparse import ArgumentParser


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command("qnnc", _run, arguments)


def _run(arguments: Sequence[str] | None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    if "action" not in options:
        parser.exit(2, parser.format_help())
    options.action(options)


def _parser() -> "ArgumentParser":
    from qnnc.tools.cli_parser import create_parser

    return create_parser()


if __name__ == "__main__":
    sys.exit(main())
