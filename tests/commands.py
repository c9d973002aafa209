"""Running the commands in this process."""

import io
from contextlib import redirect_stderr
from pathlib import Path

from qnnc.tools import cli, qopt

PRECIOUS = b'{"version": 1, "target": "", "workload": "", "choice": "", "microseconds": 1}\n'
"""What an output file holds beforehand. It is a tuning record, so that `tune` takes it too."""


def qnnc_command(*arguments):
    return cli.main([str(argument) for argument in arguments])


def qopt_command(*arguments):
    return qopt.main([str(argument) for argument in arguments])


def complaint(command, *arguments, outputs=()):
    """The short message with which a command fails, leaving `outputs` as they were."""
    for output in outputs:
        output.write_bytes(PRECIOUS)
    with redirect_stderr(io.StringIO()) as printed:
        assert command(*arguments) == 1
    for output in outputs:
        assert output.read_bytes() == PRECIOUS
        assert not list(Path(output).parent.glob(".qnnc-*"))
    assert len(printed.getvalue()) < 700
    return printed.getvalue()


def compile_complaint(model):
    output = model.with_name("kept.qnnc")
    return complaint(qnnc_command, "compile", model, "-o", output, outputs=[output])
