"""The Ray Data example, on a local instance that stays on loopback and reports no usage."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
from support import ROOT


@pytest.mark.slow
@pytest.mark.skipif(find_spec("ray") is None, reason="needs ray[data]")
def test_shards_give_what_one_process_gives():
    # Settings of the user's own Ray could point it at other hosts.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    command = [sys.executable, ROOT / "examples" / "ray_data" / "main.py", "--workers", "1"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    accuracy, *checks = result.stdout.splitlines()[-3:]
    assert float(accuracy.split()[1].rstrip("%")) > 85
    assert [line.split()[-1] for line in checks] == ["True", "True"]
