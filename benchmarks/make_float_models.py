"""Build the models of the quantizer's benchmark: make_float_models.py FOLDER NAME...

NAME gets NAME.f32.onnx, NAME.calibration.npz, NAME.eval.npz, and NAME.qdq.onnx from ONNX Runtime's
quantizer. Half of the photographs or sentences calibrate, and the other half are held out.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import make_models  # first, because it turns telemetry off
import numpy as np
import torch
from huggingface_hub import snapshot_download
from make_models import IMAGENET, PRODUCTS_ONLY, Feed, photographs, sentences
from networks import ResNet
from onnxruntime import quantization
from pretrained import Transformer
from revisions import REVISIONS
from safetensors.torch import load_file

_FILES = ["config.json", "model.safetensors", "tokenizer_config.json", "vocab.txt"]


def float_network(name: str) -> tuple[torch.nn.Module, list[Feed]]:
    repository, revision = REVISIONS[name]
    print(f"{name}: downloading {repository} at revision {revision}", flush=True)
    folder = snapshot_download(repository, revision=revision, allow_patterns=_FILES)
    if name == "distilbert-sst2":
        return Transformer("SequenceClassification", folder), sentences(
            folder, ["input_ids", "attention_mask"]
        )
    if name == "vit-base":
        return Transformer("ImageClassification", folder), photographs(0.5, 0.5)
    network = ResNet([3, 4, 6, 3], True) if name == "resnet50" else ResNet([2, 2, 2, 2], False)
    network.load_state_dict(load_file(Path(folder, "model.safetensors")))
    return network.eval(), photographs(*IMAGENET)


def build(folder: Path, name: str) -> None:
    network, feeds = float_network(name)
    calibration, held_out = feeds[: len(feeds) // 2], feeds[len(feeds) // 2 :]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for part, samples in (("calibration", calibration), ("eval", held_out)):
            arrays = {key: np.concatenate([feed[key] for feed in samples]) for key in feeds[0]}
            np.savez(Path(scratch, f"{name}.{part}.npz"), **arrays)

        floats, quantized = (Path(scratch, f"{name}.{form}.onnx") for form in ("f32", "qdq"))
        arguments = tuple(map(torch.from_numpy, feeds[0].values()))
        names: dict[str, Any] = {"input_names": list(feeds[0]), "output_names": ["logits"]}
        torch.onnx.export(network, arguments, floats, opset_version=17, dynamo=False, **names)
        quantization.quant_pre_process(floats, floats)
        options = {"per_channel": True, "activation_type": quantization.QuantType.QUInt8}
        options |= PRODUCTS_ONLY if isinstance(network, Transformer) else {}
        reader = make_models.Calibration(calibration)
        quantization.quantize_static(floats, quantized, reader, **options)
        for file in sorted(Path(scratch).iterdir()):
            file.replace(folder / file.name)


if __name__ == "__main__":
    if len(sys.argv) < 3 or not REVISIONS.keys() >= set(sys.argv[2:]):
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for each in sys.argv[2:]:
        build(Path(sys.argv[1]), each)
