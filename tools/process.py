"""How a command starts and ends."""

import atexit
import gc
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from qnnc.errors import QnncError
from qnnc.installation import needing_compiler
from qnnc.runtime.termination import clean_up_now
from qnnc.tools.streams import checked_output, stand_in_for_closed_streams
from qnnc.tools.tables import printable

_LONG_WORD = r"(\S{300})\S{100,}(\S{50})"
_INTERRUPTED, _BROKEN_PIPE = 130, 141

Arguments = Sequence[str] | None
"""With None, the command is the process itself, and takes those of the command line."""


def run_command(name: str, command: Callable[[Arguments], None], arguments: Arguments) -> int:
    """The exit status. A user's mistake is a short message, never a traceback."""
    if arguments is None:
        _end_at_ctrl_c()
        stand_in_for_closed_streams()
        atexit.register(gc.freeze)  # the last collections would take a fifth of a short run
    try:
        with checked_output(), needing_compiler("this command"):
            command(arguments)
    except QnncError as error:
        from qnnc.tools.shared_options import spelt_with_options  # here, for a quick start

        message = spelt_with_options(str(error))
    except MemoryError as error:
        message = f"out of memory: {error}".removesuffix(": ")
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        return _BROKEN_PIPE
    except KeyboardInterrupt:
        return _INTERRUPTED
    else:
        return 0
    lines = map(printable, re.sub(_LONG_WORD, r"\1...\2", message).split("\n"))
    with suppress(OSError):
        print(f"{name}: error: ", "\n".join(lines), sep="", file=sys.stderr)
    return 1


def _end_at_ctrl_c() -> None:
    """A KeyboardInterrupt would become another error in an import, and be lost in a finalizer."""

    def end(number: int, frame: object) -> None:
        clean_up_now()
        os._exit(_INTERRUPTED)

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        with suppress(ValueError):  # only the main thread may handle signals
            signal.signal(signal.SIGINT, end)
