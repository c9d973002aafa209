"""The `qopt` command. It imports next to nothing until it is ready for Ctrl-C."""

import sys
from collections.abc import Sequence

from qnnc.tools.process import run_command


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command("qopt", _run, arguments)


def _run(arguments: Sequence[str] | None) -> None:
    from qnnc.tools.qopt_driver import run

    run(arguments)


if __name__ == "__main__":
    sys.exit(main())
