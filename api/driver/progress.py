"""A line on the terminal that says what a long compile is doing, and is erased at its end."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from qnnc.lowering.pipeline import on_step
from qnnc.runtime.termination import cleaning_up

QUIET_SECONDS = 2.0


def report(step: str) -> None:
    on_step.get()(step)


@contextmanager
def showing_progress() -> Iterator[None]:
    if not _is_terminal():
        yield
        return
    started, line = time.monotonic(), None

    def show(step: str) -> None:
        nonlocal line
        if (seconds := time.monotonic() - started) < QUIET_SECONDS:
            return
        text = f"compiling, {seconds:.0f} s: {step}"
        if line is not None:
            line.set_description_str(text)
            return
        from tqdm import tqdm  # it shares the terminal with the quantizer's bars

        line = tqdm(desc=text, bar_format="{desc}", leave=False)
        ending.enter_context(cleaning_up(line.close))

    with ExitStack() as ending:
        ending.callback(on_step.reset, on_step.set(show))
        yield


def _is_terminal() -> bool:
    with suppress(AttributeError, ValueError):  # there is no such stream, or it is closed
        return sys.stderr.isatty()
    return False
