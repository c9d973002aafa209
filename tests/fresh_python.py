"""Running a script in a process of its own."""

import subprocess
import sys
from pathlib import Path


def run_python(script, *arguments):
    """Its standard output. It may import the tests' helpers."""
    command = [sys.executable, "-c", script, *arguments]
    folder = Path(__file__).parent
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout
