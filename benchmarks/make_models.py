"""Build the benchmark's models: make_models.py FOLDER NAME...

Each is exported from PyTorch and quantized by ONNX Runtime's quantizer, as a user's would be,
except for MiniLM, which is its publisher's file. NET.FORM gets NET.FORM.onnx and NET.inputs.npz.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from building import build_named
from huggingface_hub import hf_hub_download
from networks import Detector, UNet, mobilenet_v2, seeded
from onnxruntime import quantization
from pretrained import Transformer, pretrained_resnet
from skimage import data, transform

Feed = dict[str, np.ndarray]

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MINILM = "Xenova/all-MiniLM-L6-v2"
SEEDED = {"mobilenetv2": mobilenet_v2, "unet": UNet, "detector": Detector}
TOKENS = 128
SAMPLES = 48_000
SENTENCES = [
    "A patient, funny film that earns every one of its quiet moments.",
    "The plot wanders off in the first act and nobody goes looking for it.",
    "Two hours of handsome scenery, interrupted now and then by actors.",
    "I laughed, I cried, and I bought a ticket for the next evening as well.",
    "Dull.",
    "The cast does what it can with a script that explains each joke twice, and then once more.",
    "It is not the masterpiece that its director wanted, but it is far from a failure.",
    "The music alone is worth the price of a seat.",
]

FORMS: dict[str, dict[str, Any]] = {
    "qdq": {},
    "batch": {},  # the same, with a symbolic batch
    "qop": {"quant_format": quantization.QuantFormat.QOperator},
    "s8": {"activation_type": quantization.QuantType.QInt8},
}
# In a transformer only the products' inputs are quantized: the rest has outliers beyond 8 bits.
PRODUCTS_ONLY = {
    "op_types_to_quantize": ["Conv", "Gemm", "MatMul"],
    "extra_options": {"OpTypesToExcludeOutputQuantization": ["Gemm", "MatMul"]},
}


def photographs(mean: Any, deviation: Any, size: int = 224) -> list[Feed]:
    """Square crops of the colour photographs that scikit-image ships with."""
    feeds: list[Feed] = []
    for photograph in (data.chelsea(), data.coffee(), data.astronaut(), data.rocket()):
        height, width, _ = photograph.shape
        for side in (min(height, width), min(height, width) * 2 // 3):
            for top, left in ((0, 0), (height - side, width - side)):
                crop = transform.resize(
                    photograph[top : top + side, left : left + side], (size, size)
                )
                pixels = ((crop - mean) / deviation).transpose(2, 0, 1)
                feeds.append({"pixel_values": np.ascontiguousarray(pixels[None], np.float32)})
    return feeds


def sentences(repository: str, names: list[str]) -> list[Feed]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    encoded = [tokenizer(text, padding="max_length", max_length=TOKENS) for text in SENTENCES]
    return [{name: np.array([each[name]], np.int64) for name in names} for each in encoded]


def float_network(name: str) -> tuple[torch.nn.Module, list[Feed]]:
    if name == "distilbert-sst2":
        feeds = sentences(DISTILBERT, ["input_ids", "attention_mask"])
        return Transformer("SequenceClassification", DISTILBERT), feeds
    if name == "vit-base":
        return Transformer("ImageClassification", "google/vit-base-patch16-224"), photographs(
            0.5, 0.5
        )
    if name == "wav2vec2":
        sound = np.random.default_rng(0).standard_normal((1, SAMPLES), np.float32)
        return Transformer("CTC", "facebook/wav2vec2-base-960h"), [{"sound": sound}]
    feeds = photographs(*IMAGENET, 320 if name == "detector" else 224)
    if name.startswith("resnet"):
        return pretrained_resnet(name), feeds
    images = torch.from_numpy(np.concatenate([feed["pixel_values"] for feed in feeds[::2]]))
    return seeded(SEEDED[name](), images), feeds


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds: list[Feed]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def quantize(name: str, form: str, destination: Path) -> Feed:
    """Write the model, and return one input for it."""
    if name == "minilm":
        shutil.copyfile(hf_hub_download(MINILM, "onnx/model_quantized.onnx"), destination)
        return sentences(MINILM, ["input_ids", "attention_mask", "token_type_ids"])[0]

    network, feeds = float_network(name)
    floats = destination.with_name("float.onnx")
    arguments = tuple(map(torch.from_numpy, feeds[0].values()))
    names: dict[str, Any] = {"input_names": list(feeds[0]), "output_names": ["logits"]}
    if form == "batch":
        names["dynamic_axes"] = {each: {0: "batch"} for each in (*feeds[0], "logits")}
    torch.onnx.export(network, arguments, floats, opset_version=17, dynamo=False, **names)
    quantization.quant_pre_process(floats, floats, skip_symbolic_shape=form == "batch")
    if form == "dyn":
        kinds = ["MatMul"] if name == "wav2vec2" else None  # its convolutions see raw sound
        quantization.quantize_dynamic(floats, destination, kinds)
    else:
        options = {"per_channel": True, "activation_type": quantization.QuantType.QUInt8}
        options |= FORMS[form] | (PRODUCTS_ONLY if isinstance(network, Transformer) else {})
        quantization.quantize_static(floats, destination, Calibration(feeds), **options)
    return feeds[0]


def build(folder: Path, model: str) -> None:
    name, _, form = model.partition(".")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        quantized, inputs = Path(scratch, "model.onnx"), Path(scratch, "inputs.npz")
        np.savez(inputs, **quantize(name, form, quantized))
        inputs.replace(folder / f"{name}.inputs.npz")
        quantized.replace(folder / f"{model}.onnx")


if __name__ == "__main__":
    build_named(build, __doc__)
