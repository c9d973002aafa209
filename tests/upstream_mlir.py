"""Upstream MLIR's verdict on IR text."""

import subprocess

from runnable import unavailable

from qnnc.runtime.programs import find_program


def assert_upstream_verifies(*texts):
    if (program := find_program("mlir-opt-22")) is None:
        unavailable("mlir-opt-22 is not installed; it is in Debian's package mlir-22-tools")
    result = subprocess.run(
        [program, "--split-input-file"],
        input="\n// -----\n".join(texts),
        capture_output=True,
        encoding="utf-8",
    )
    complaint = "\n".join(line[:300] for line in result.stderr.splitlines()[:20])
    assert result.returncode == 0, f"mlir-opt refuses the text:\n{complaint}"
