"""Linking models into a process that holds gigabytes, as a server does."""

import sys

import pytest
from fresh_python import run_python
from support import DATA

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="relies on how Linux maps memory")

SAVED = DATA / "formats" / "digits-v1.qnnc"

# New mappings go into the highest gap that fits. So with every gap filled but a few pages above
# the array, the first sections of an object land there, and the others below the array.
BESIDE_AN_ARRAY = """
import mmap, sys
import numpy as np
import qnnc

def reserve(size):
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE, prot=0)  # untouched, so it costs nothing

def address(mapping):
    return np.frombuffer(mapping, np.uint8).ctypes.data

models = [qnnc.load(sys.argv[1], threads=1)]
image = np.ones(models[0].inputs[0].shape, np.float32)
expected = models[0].run(image)[0].tolist()
array, above = reserve(3 * 2**30), []
while address(page := reserve(mmap.PAGESIZE)) > address(array):
    above.append(page)
above.sort(key=address)
for pages in range(1, 16):
    gap, above = above[:pages], above[pages:]
    for page in gap:
        page.close()
    models.append(qnnc.load(sys.argv[1], threads=1))
    assert models[-1].run(image)[0].tolist() == expected
print(len(models))
"""

LOADED_AND_DROPPED = """
import gc, sys
from pathlib import Path
import qnnc

def code_bytes():
    gc.collect()
    rows = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    spans = [row[0].split("-") for row in rows if "x" in row[1] and len(row) == 5]
    return sum(int(end, 16) - int(start, 16) for start, end in spans)

qnnc.load(sys.argv[1])
before = code_bytes()
models = [qnnc.load(sys.argv[1]) for _ in range(20)]
held = code_bytes()
del models
print(held > before, code_bytes() - before)
"""


def test_models_load_on_either_side_of_a_large_array():
    assert run_python(BESIDE_AN_ARRAY, SAVED) == "16\n"


def test_dropped_models_give_their_code_back():
    assert run_python(LOADED_AND_DROPPED, SAVED) == "True 0\n"
