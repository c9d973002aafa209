"""Build the models that recur, branch and speak: make_steered_models.py FOLDER NAME.FORM...

The tagger and the text reader have seeded weights. Silero and the voices are their publishers'.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from building import build_named
from huggingface_hub import hf_hub_download
from networks import Tagger, TextReader
from onnxruntime import quantization

Feed = dict[str, np.ndarray]
PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"


def export(network: torch.nn.Module, path: Path, inputs: list[np.ndarray]) -> list[Feed]:
    """With the first and the last axis open."""
    axes = {0: "batch", inputs[0].ndim - 1: "length"}
    options: dict[str, Any] = {"input_names": ["x"], "dynamic_axes": {"x": axes}, "dynamo": False}
    sample = torch.from_numpy(inputs[0])
    torch.onnx.export(network.eval(), (sample,), path, opset_version=17, **options)
    return [{"x": each} for each in inputs]


def bilstm(path: Path, random: np.random.Generator) -> list[Feed]:
    return export(Tagger(), path, [random.integers(0, 5000, shape) for shape in ((1, 64), (8, 33))])


def crnn(path: Path, random: np.random.Generator) -> list[Feed]:
    lines = [random.standard_normal((1, 3, 32, width), np.float32) for width in (320, 101)]
    return export(TextReader(), path, lines)


def silero(path: Path, random: np.random.Generator) -> list[Feed]:
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", path.parent]
    subprocess.run([*pip, "silero-vad==6.3"], check=True)
    with zipfile.ZipFile(next(path.parent.glob("*.whl"))) as wheel:
        path.write_bytes(wheel.read("silero_vad/data/silero_vad.onnx"))
    sound, state = (random.normal(0, 0.1, n).astype(np.float32) for n in ((1, 576), (2, 1, 128)))
    return [{"input": sound, "state": state, "sr": np.array(16_000)}]


def piper(path: Path, random: np.random.Generator) -> list[Feed]:
    shutil.copyfile(hf_hub_download(*PIPER), path)
    phonemes = random.integers(14, 39, (1, 60)) * (1 - np.arange(60) % 2)  # each with its pad
    no_noise = np.array([0, 1, 0], np.float32)
    return [{"input": phonemes, "input_lengths": np.array([60]), "scales": no_noise}]


def kokoro(path: Path, random: np.random.Generator) -> list[Feed]:
    shutil.copyfile(hf_hub_download(*KOKORO), path)
    style, speed = random.normal(0, 0.03, (1, 256)).astype(np.float32), np.ones(1, np.float32)
    phonemes = np.pad(random.integers(43, 69, 24), 1)[None]
    return [{"input_ids": phonemes, "style": style, "speed": speed}]


WRITERS: dict[str, Callable[[Path, np.random.Generator], list[Feed]]] = {
    each.__name__: each for each in (bilstm, crnn, silero, piper, kokoro)
}
WEIGHT_TYPES = {
    "bilstm.dyn": quantization.QuantType.QInt8,
    "crnn.dyn": quantization.QuantType.QUInt8,
    "piper.dyn": quantization.QuantType.QUInt8,
}


def build(folder: Path, model: str) -> None:
    name, _, _ = model.partition(".")
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch, "model.onnx")
        for number, feed in enumerate(WRITERS[name](path, np.random.default_rng(0))):
            np.savez(inputs := path.with_name(f"{name}.inputs{number}.npz"), **feed)
            inputs.replace(folder / inputs.name)
        if model in WEIGHT_TYPES:
            quantization.quantize_dynamic(path, path, weight_type=WEIGHT_TYPES[model])
        path.replace(folder / f"{model}.onnx")


if __name__ == "__main__":
    build_named(build, __doc__)
