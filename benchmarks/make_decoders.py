"""Build the 4-bit language models: make_decoders.py FOLDER NAME...

Each is a folder by onnxruntime-genai's builder. For llama.cpp it also holds the same checkpoint as
a GGUF file, with every matrix in Q4_0.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
from building import build_named
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

REPOSITORIES = {
    "smollm-135m.q4": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smollm-360m.q4": "HuggingFaceTB/SmolLM2-360M-Instruct",
}
Q4_0 = gguf.GGMLQuantizationType.Q4_0


def write_onnx(checkpoint: Path, folder: Path) -> None:
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "int4", "-e", "cpu"]
    places = ["-i", checkpoint, "-o", folder, "-c", folder.parent / "cache"]
    command = [*builder, *places, "--extra_options", "hf_token=false"]
    done = subprocess.run(command, cwd=folder.parent, capture_output=True, text=True)
    if done.returncode:  # its log has a line for each tensor
        sys.exit(done.stderr[-2000:])


def write_gguf(checkpoint: Path, path: Path) -> None:
    """Without a tokenizer, since the benchmark feeds tokens."""
    config = json.loads((checkpoint / "config.json").read_text(encoding="utf-8"))
    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    width, writer = config["hidden_size"] // heads, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for stored, tensor in load_file(checkpoint / "model.safetensors").items():
        name, values = names.get_name(stored, [".weight"]), tensor.float().numpy()
        if stored.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring features, where the checkpoint pairs a head's halves.
            halves = values.reshape(-1, 2, width // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        if values.ndim == 2:
            writer.add_tensor(name, gguf.quantize(values, Q4_0), raw_dtype=Q4_0)
        else:
            writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def build(parent: Path, name: str) -> None:
    wanted = ["*.json", "model.safetensors"]
    checkpoint = Path(snapshot_download(REPOSITORIES[name], allow_patterns=wanted))
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        write_onnx(checkpoint, folder := Path(scratch, name).resolve())
        write_gguf(checkpoint, folder / "model.gguf")
        folder.replace(parent / name)


if __name__ == "__main__":
    build_named(build, __doc__)
