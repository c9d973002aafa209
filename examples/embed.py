"""Which sentences mean the same? Needs `pip install ".[embed]"` in a clone."""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import qnnc

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
tokenizer.no_padding()  # one compiled model takes each sentence at its own length
model = qnnc.compile(hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx"))


def embed(sentence: str) -> np.ndarray:
    ids = np.array([tokenizer.encode(sentence).ids], np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    mean = model.run(inputs)[0][0].mean(axis=0)
    return mean / np.linalg.norm(mean)


first, *others = sys.argv[1:] or ["A cat sleeps.", "The kitten is taking a nap.", "Rates rose."]
for other in others:
    print(f"{embed(first) @ embed(other):5.2f}  {first} | {other}")
