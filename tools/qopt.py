"""The `qopt` command. It imports next to nothing until it is ready for Ctrl-C."""

import sys
from collections.abc import Sequence

from qnnc.garbage import set_aside_as_lasting, without_garbage_collection
from qnnc.tools.process import run_command


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command("qopt", _run, arguments)


def _run(arguments: Sequence[str] | None) -> None:
    with without_garbage_collection():
        from qnnc.tools.qopt_driver import run

        set_aside_as_lasting()
    run(arguments)


if __name__ == "__main__":
    sys.exit(main())
