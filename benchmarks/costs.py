"""What it costs to compile and to load a model, each measured in a process of its own."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

# A child's `ru_maxrss` starts from its parent's on Linux, whereas VmHWM starts afresh.
_COMPILE = """
import pathlib, resource, sys, time
started = time.perf_counter()
import numpy, qnnc
shapes = {name: array.shape for name, array in numpy.load(sys.argv[2]).items()}
qnnc.compile(sys.argv[1], shapes=shapes).save(sys.argv[3])
seconds = time.perf_counter() - started
if sys.platform == "linux":
    status = pathlib.Path("/proc/self/status").read_text()
    peak = 1024 * int(status.partition("VmHWM:")[2].split()[0])
else:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(f"{seconds:.1f} {peak / 1e6:.0f}")
"""

_LOAD = """
import sys, time
started = time.perf_counter()
import qnnc
model = qnnc.load(sys.argv[1])
print(f"{time.perf_counter() - started:.2f} {model.arena_bytes / 1e6:.1f}")
"""


def measure_costs(model: Path, inputs: Path) -> list[str]:
    """Seconds and megabytes to compile, seconds to load, and the arena. Imports are counted."""
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch, "model.qnnc")

        def run(script: str, *arguments: Path) -> list[str]:
            environment = os.environ | {"QNNC_CACHE_DIR": scratch}
            command = [sys.executable, "-c", script, *arguments]
            return subprocess.check_output(command, env=environment, text=True).split()

        return run(_COMPILE, model, inputs, saved) + run(_LOAD, saved)
