"""The time from starting Python to a first result: from a fleet's library, and in ONNX Runtime.

python benchmarks/first_result.py MODEL.onnx INPUTS.npz [--library NET.so]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import qnnc

FLEET = "x86-avx512vnni,x86-avx2,generic"

_START = "import sys, numpy; feed = dict(numpy.load(sys.argv[2]))\n"
_END = "\nprint(flush=True)"
_SCRIPTS = {
    "NumPy alone": "",
    "qnnc": "import qnnc; qnnc.load(sys.argv[1], threads=2).run(feed)",
    "ONNX Runtime": """
import onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads, options.log_severity_level = 2, 3
onnxruntime.InferenceSession(sys.argv[1], options).run(None, feed)""",
}


def seconds_to_result(script: str, model: Path, inputs: Path) -> float:
    """The process's exit does not count."""
    command = [sys.executable, "-c", _START + script + _END, model, inputs]
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdout is not None
        if not process.stdout.readline():
            sys.exit(f"{model} gave no result")
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path)
    parser.add_argument("--library", type=Path, help=f"by default, one is built for {FLEET}")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if (library := options.library) is None:
            qnnc.export(options.model, library := Path(scratch, "net.so"), FLEET)
        times: dict[str, list[float]] = {name: [] for name in _SCRIPTS}
        for _ in range(options.rounds):  # in turns, so that a busy moment falls on all alike
            for name, script in _SCRIPTS.items():
                model = library if name == "qnnc" else options.model
                times[name].append(seconds_to_result(script, model, options.inputs))
    for name, each in times.items():
        print(f"{name:14}{1000 * statistics.median(each):6.0f} ms")


if __name__ == "__main__":
    main()
