"""The share of global memory's traffic that CUDA kernels use, as the interpreter counts it."""

import argparse
from pathlib import Path

import numpy as np
from compare import FOLDER, ensure_decoders, ensure_models, feeds_for, print_header, print_row

import qnnc
from qnnc.runtime.emulation.ptx.memory import Traffic

TARGET = "cuda-sm80"
WANTED_SHARE = 0.8
MODELS = ["resnet50.qdq", "mobilenetv2.qdq", "vit-base.qdq", "smollm-135m.q4"]
CACHED_TOKENS = 200


def of_a_run(path: Path) -> dict[str, Traffic]:
    feed = feeds_for(path)[0]
    shapes = {name: array.shape for name, array in feed.items()}
    model = qnnc.compile(path, TARGET, shapes=shapes, emulate=True)
    model.open().traffic = kernels = {}
    model.run(feed)
    return kernels


def of_a_decoding_step(folder: Path) -> dict[str, Traffic]:
    """The CPU fills the cache, and must then give the same logits."""

    def tokens(start: int, end: int) -> dict[str, np.ndarray]:
        return {"input_ids": np.arange(start, end)[None], "attention_mask": np.ones((1, end), int)}

    model = qnnc.compile(folder / "model.onnx", TARGET, emulate=True, compile_at_run=False)
    stream, on_cpu = model.stream(), qnnc.compile(folder / "model.onnx").stream()
    on_cpu.run(tokens(0, CACHED_TOKENS))
    stream.state, step = on_cpu.state, tokens(CACHED_TOKENS, CACHED_TOKENS + 1)
    model.open().traffic = kernels = {}
    np.testing.assert_array_equal(stream.run(step), on_cpu.run(step))
    return kernels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--folder", type=Path, default=FOLDER)
    options = parser.parse_args()

    print_header(
        "Used",
        "Kernels",
        f"Under {WANTED_SHARE:.0%}",
        "Their share of the traffic",
        "The largest of them",
    )
    for name in options.models:
        if name.endswith(".q4"):
            kernels = of_a_decoding_step(*ensure_decoders(options.folder, [name]))
        else:
            kernels = of_a_run(*ensure_models(options.folder, [name]))
        used, moved = (
            sum(getattr(n, kind) for n in kernels.values()) for kind in ("used", "moved")
        )
        by_size = sorted(kernels.items(), key=lambda pair: -pair[1].moved)
        wasteful = {key: each for key, each in by_size if each.used < WANTED_SHARE * each.moved}
        share = sum(each.moved for each in wasteful.values()) / moved
        listed = ", ".join([f"`{key}` {n.used / n.moved:.0%}" for key, n in wasteful.items()][:4])
        cells = f"{used / moved:.0%}", str(len(kernels)), str(len(wasteful)), f"{share:.1%}", listed
        print_row(Path(f"{name}.onnx"), *cells)


if __name__ == "__main__":
    main()
