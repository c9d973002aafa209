"""What it costs to compile and to load a model, each measured in a process of its own."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

# A child's `ru_maxrss` starts from its parent's on Linux, whereas VmHWM starts afresh.
_PRELUDE = """
import pathlib, resource, sys, time
def peak():
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    status = pathlib.Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0]) / 1e6
started = time.perf_counter()
import numpy
feed = dict(numpy.load(sys.argv[2]))
"""

_COMPILE = """
import qnnc
qnnc.compile(sys.argv[1], shapes={name: x.shape for name, x in feed.items()}).save(sys.argv[3])
print(f"{time.perf_counter() - started:.1f} {peak():.0f}")
"""

_LOAD = """
from qnnc import load
import qnnc.runtime.native_model  # with llvmlite, which `load` would import only when it is called
before = peak()
model = load(sys.argv[1], threads=2)
seconds = time.perf_counter() - started
for _ in range(10):
    model.run(feed)
print(f"{seconds:.2f} {model.arena_bytes / 1e6:.1f} {peak() - before:.0f}")
"""

_LOAD_IN_PEER = """
import onnxruntime
before, options = peak(), onnxruntime.SessionOptions()
options.intra_op_num_threads, options.log_severity_level = 2, 3
session = onnxruntime.InferenceSession(sys.argv[1], options)
for _ in range(10):
    session.run(None, feed)
print(f"{peak() - before:.0f}")
"""


def measure_costs(model: Path, inputs: Path) -> list[str]:
    """Seconds and megabytes to compile, seconds to load, the arena, and the growth in memory.

    The times count imports. The growth is from after them through ten runs, and the peer's follows.
    """
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch, "model.qnnc")

        def run(script: str, *arguments: Path) -> list[str]:
            environment = os.environ | {"QNNC_CACHE_DIR": scratch, "ORT_DISABLE_TELEMETRY": "1"}
            command = [sys.executable, "-c", _PRELUDE + script, *arguments]
            return subprocess.check_output(command, env=environment, text=True).split()

        compiling = run(_COMPILE, model, inputs, saved)
        return compiling + run(_LOAD, saved, inputs) + run(_LOAD_IN_PEER, model, inputs)
