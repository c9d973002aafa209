"""The memory that a language model takes to compile, load and decode. Linux only.

Without a FOLDER, it writes a Llama-shaped 4-bit decoder with seeded weights, of 2.3 GB.
"""

import argparse
import json
import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from tokenizers import Tokenizer, models

from qnnc import Decoder

PROMPT, STEPS = 128, 8
WIDTH, HEAD, HEADS, KEY_HEADS, HIDDEN, VOCABULARY, CONTEXT = 4096, 128, 32, 8, 14336, 32000, 8192
BLOCK = 32


def write_seeded_decoder(folder: Path, layers: int) -> None:
    """In the form that onnxruntime-genai's builder writes, one tensor at a time."""
    from onnx import TensorProto, helper, save  # a load is measured without it

    random, nodes, tensors, data = np.random.default_rng(0), [], [], folder / "model.onnx.data"
    data.write_bytes(b"")

    def stored(array: np.ndarray) -> str:
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(name=f"w{len(tensors)}", dims=array.shape, data_type=kind)
        place = {"location": data.name, "offset": data.stat().st_size, "length": array.nbytes}
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        with data.open("ab") as file:
            file.write(array.data)
        tensors.append(tensor)
        return tensor.name

    def node(op: str, *inputs: str, outputs: Any = None, **attributes: Any) -> str:
        domain, _, op = op.rpartition(".")
        outputs = outputs or [f"t{len(nodes)}"]
        nodes.append(helper.make_node(op, inputs, outputs, domain=domain, **attributes))
        return outputs[0]

    def weights(units: int, depth: int, *row: int) -> tuple[str, str]:
        packed = np.frombuffer(random.bytes(units * depth // 2), np.uint8).reshape(units, *row)
        scales = random.normal(0, 0.2 / depth**0.5, (units, depth // BLOCK))
        return stored(packed), stored(scales.astype(np.float32))

    def dense(x: str, depth: int, units: int, **options: Any) -> str:
        options |= {"K": depth, "N": units, "bits": 4, "block_size": BLOCK, "accuracy_level": 4}
        operands = weights(units, depth, -1, BLOCK // 2)
        return node("com.microsoft.MatMulNBits", x, *operands, **options)

    def norm(x: str) -> str:
        return node("SimplifiedLayerNormalization", x, stored(np.ones(WIDTH, np.float32)))

    def declared(name: str, kind: int, *shape: int | str) -> Any:
        return helper.make_tensor_value_info(name, kind, ["batch", *shape])

    inputs = [declared("input_ids", TensorProto.INT64, "tokens")]
    inputs.append(declared("attention_mask", TensorProto.INT64, "total"))
    outputs = [declared("logits", TensorProto.FLOAT, "tokens", VOCABULARY)]
    one = node("Constant", value_ints=[1])
    last = node("Sub", node("ReduceSum", "attention_mask", one, keepdims=0), one)
    total = node("Gather", node("Shape", "attention_mask"), node("Constant", value_int=1))
    lengths = [node("Cast", each, to=TensorProto.INT32) for each in (last, total)]
    angles = np.outer(range(CONTEXT), 1e4 ** -np.linspace(0, 1, HEAD // 2, endpoint=False))
    tables = [stored(each(angles).astype(np.float32)) for each in (np.cos, np.sin)]

    table, scales = weights(VOCABULARY, WIDTH, -1)
    x = node("com.microsoft.GatherBlockQuantized", table, "input_ids", scales, block_size=BLOCK)
    for layer in range(layers):
        past, present = (
            [f"{stem}.{layer}.{each}" for each in ("key", "value")]
            for stem in ("past_key_values", "present")
        )
        inputs += (declared(n, TensorProto.FLOAT, KEY_HEADS, "past", HEAD) for n in past)
        outputs += (declared(n, TensorProto.FLOAT, KEY_HEADS, "total", HEAD) for n in present)
        attended = node(
            "com.microsoft.GroupQueryAttention",
            *(dense(norm(x), WIDTH, (HEADS + 2 * KEY_HEADS) * HEAD), "", ""),
            *(*past, *lengths, *tables),
            outputs=[f"attended{layer}", *present],
            num_heads=HEADS,
            kv_num_heads=KEY_HEADS,
            do_rotary=1,
        )
        normed = norm(x := node("Add", x, dense(attended, HEADS * HEAD, WIDTH)))
        gate, up = (dense(normed, WIDTH, HIDDEN) for _ in range(2))
        gated = node("Mul", node("Mul", gate, node("Sigmoid", gate)), up)
        x = node("Add", x, dense(gated, HIDDEN, WIDTH))
    dense(norm(x), WIDTH, VOCABULARY, outputs=["logits"])

    graph = helper.make_graph(nodes, "decoder", inputs, outputs, tensors)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    save(helper.make_model(graph, opset_imports=opsets, ir_version=10), folder / "model.onnx")
    config = {"model": {"context_length": CONTEXT}, "search": {"past_present_share_buffer": True}}
    (folder / "genai_config.json").write_text(json.dumps(config), encoding="utf-8")
    Tokenizer(models.BPE()).save(str(folder / "tokenizer.json"))


def measure(title: str, path: Path, saved: Path | None = None) -> np.ndarray:
    """Prints a row, and returns the last logits."""
    start, decoder = time.perf_counter(), Decoder(path)
    seconds, sequence = time.perf_counter() - start, decoder.start()
    logits = sequence.feed(range(100, 100 + PROMPT))
    for _ in range(STEPS):
        logits = sequence.feed([int(logits.argmax())])
    lines = Path("/proc/self/status").read_text(encoding="utf-8").splitlines()
    status = {line.split()[0]: line.split()[1:] for line in lines}
    sizes = (int(status[key][0]) * 1024 / 1e6 for key in ("VmHWM:", "RssFile:", "RssAnon:"))
    print(f"| {title} | {seconds:.2f} | {' | '.join(f'{n:,.0f}' for n in sizes)} |", flush=True)
    if saved is not None:
        decoder.model.save(saved)
    return logits


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, metavar="FOLDER")
    parser.add_argument("--layers", type=int, default=16, help="of the seeded decoder")
    options = parser.parse_args()

    os.environ["QNNC_CACHE_DIR"] = str(scratch / "cache")
    if (folder := options.folder) is None:
        (folder := scratch / "seeded").mkdir()
        in_new_process(write_seeded_decoder, folder, options.layers)
    for each in folder.glob("*.json"):
        (scratch / each.name).write_bytes(each.read_bytes())

    print("| Step | Seconds | Peak MB | Mapped MB | Private MB |\n|---|--:|--:|--:|--:|")
    first = in_new_process(measure, "Compile", folder, saved := scratch / "model.qnnc")
    for step in ("Compile from the cache", folder), ("Load", saved):
        if not np.array_equal(in_new_process(measure, *step), first):
            raise SystemExit("its logits differ from the first ones")
    given = sum(each.stat().st_size for each in folder.glob("*.onnx*"))
    print(f"\nONNX: {given / 1e6:,.1f} MB. Saved: {saved.stat().st_size / 1e6:,.1f} MB.")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(temporary))
