"""Published TFLite models give the bits that TFLite's reference kernels gave.

The files belong to others, so they are read in place: from `QNNC_TFLITE_CASES`, a folder with a
`NAME.npz` of stacked `inputs` and `outputs` for each `NAME.tflite`.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from gpus import CUDA, compile_for_gpu
from runnable import compile_runnable
from support import ROOT, assert_same_bits, slow

import qnnc

FOLDER = Path(os.environ.get("QNNC_TFLITE_CASES") or ROOT.parent / "shared/cases/tflite")
SMALL = ["hello_world_int8", "trained_lstm_int8", "kws_ref_model", "pretrainedResnet_quant"]
LARGE = [
    *("vww_96_int8", "person_detect"),
    *("mobilenet_v1_0.25_128_quant", "deeplabv3_mnv2_dm05_pascal_quant"),
]
EMULATED = ["arm-neon", "arm-dotprod", "arm-i8mm", "hexagon-hvx", "cuda-sm61", "cuda-sm80"]

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="QNNC_TFLITE_CASES names no folder")


def check(model, name, samples=None):
    with np.load(FOLDER / f"{name}.npz") as stored:
        inputs, outputs = stored["inputs"][:samples], stored["outputs"][:samples]
    assert len(inputs)
    assert_same_bits([model.run(each)[0] for each in inputs], outputs)


@pytest.mark.parametrize("name", [*SMALL, *map(slow, LARGE)])
def test_reference(name):
    check(qnnc.compile(FOLDER / f"{name}.tflite", "reference"), name)


@pytest.mark.parametrize("name", [SMALL[0], *map(slow, SMALL[1:] + LARGE)])
def test_host(name):
    check(qnnc.compile(FOLDER / f"{name}.tflite", threads=2), name)


@pytest.mark.slow
@pytest.mark.parametrize("target", EMULATED)
@pytest.mark.parametrize("name", SMALL)
def test_emulated(name, target):
    if target in CUDA:  # its interpreter is slow
        check(compile_for_gpu(FOLDER / f"{name}.tflite", target), name, samples=2)
    else:
        check(compile_runnable(FOLDER / f"{name}.tflite", target), name)
