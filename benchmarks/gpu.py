"""Time qnnc on a CUDA GPU, beside PyTorch in fp16 and cuBLAS in int8."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from make_models import PRODUCTS_ONLY, Calibration, Feed, float_network
from networks import Transformer
from onnxruntime import quantization

import qnnc
from qnnc.codegen.gpu.hardware import CUDA
from qnnc.codegen.targets import GPU_TARGETS
from qnnc.runtime.gpu.devices import why_no_device

VIT_TOKENS = 197
VIT_PRODUCTS = [(768, 768), (768, 3072), (3072, 768)]
"""The depth and the columns of each."""


def newest_target() -> str:
    targets = [each for each in GPU_TARGETS.values() if each.platform == CUDA]
    if reason := why_no_device(targets[0].name):
        sys.exit(f"this benchmark needs a CUDA GPU: {reason}")
    return [each.name for each in targets if why_no_device(each.name) is None][-1]


def milliseconds(run: Callable[[], object], repeats: int) -> float:
    for _ in range(5):
        run()
    torch.cuda.synchronize()
    started = time.perf_counter()
    for _ in range(repeats):
        run()
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - started) / repeats


def quantize_for_any_batch(network: torch.nn.Module, feeds: list[Feed], folder: Path) -> Path:
    """As make_models.py does for a batch of one."""
    floats, quantized = folder / "float.onnx", folder / "quantized.onnx"
    torch.onnx.export(
        network,
        tuple(map(torch.from_numpy, feeds[0].values())),
        floats,
        opset_version=17,
        dynamo=False,
        input_names=list(feeds[0]),
        dynamic_axes={name: {0: "batch"} for name in feeds[0]},
    )
    options = {"per_channel": True, "activation_type": quantization.QuantType.QUInt8}
    options |= PRODUCTS_ONLY if isinstance(network, Transformer) else {}
    quantization.quantize_static(floats, quantized, Calibration(feeds), **options)
    return quantized


def compare_network(name: str, batches: list[int], target: str, repeats: int) -> None:
    network, feeds = float_network(name)
    with tempfile.TemporaryDirectory() as folder:
        path = quantize_for_any_batch(network, feeds, Path(folder))
        network = network.eval().half().cuda()
        for batch in batches:
            feed = {key: np.repeat(array, batch, axis=0) for key, array in feeds[0].items()}
            model: Any = qnnc.compile(path, target, shapes={key: feed[key].shape for key in feed})
            ours = 1000 * model.time_kernels(feed, repeats)
            tensors = [torch.from_numpy(array).cuda() for array in feed.values()]
            tensors = [each.half() if each.is_floating_point() else each for each in tensors]
            theirs = milliseconds(lambda tensors=tensors: network(*tensors), repeats)
            print(f"| {name} | {batch} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.2f} |")


def compare_product(rows: int, depth: int, columns: int, target: str, repeats: int) -> None:
    random, b = np.random.default_rng(0), qnnc.Builder()
    x, weights = (random.integers(-128, 128, (each, depth), np.int8) for each in (rows, columns))
    model: Any = qnnc.compile(b.build(b.dense(b.input("x", x.shape, "int8"), weights)), target)
    lhs, rhs = torch.from_numpy(x).cuda(), torch.from_numpy(weights).cuda().T
    np.testing.assert_array_equal(model.run({"x": lhs})[0], torch._int_mm(lhs, rhs).cpu().numpy())
    halves = lhs.half(), rhs.half()
    times = (
        1000 * model.time_kernels({"x": lhs}, repeats),
        milliseconds(lambda: torch._int_mm(lhs, rhs), repeats),
        milliseconds(lambda: torch.mm(*halves), repeats),
    )
    print(f"| {rows} x {depth} x {columns} | {' | '.join(f'{each:.3f}' for each in times)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=["resnet50", "vit-base"])
    parser.add_argument("--target", help="default: the newest that the GPU runs")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--repeats", type=int, default=100)
    options = parser.parse_args()
    target = options.target or newest_target()
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a build of PyTorch that can use the GPU")
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True

    print(f"{torch.cuda.get_device_name()}, {target}: mean ms, with the inputs on the device")
    print("\n| Product | qnnc | cuBLAS int8 | cuBLAS fp16 |\n|---|--:|--:|--:|")
    for batch in options.batches:
        for depth, columns in VIT_PRODUCTS:
            compare_product(batch * VIT_TOKENS, depth, columns, target, options.repeats)
    print("\n| Model | Batch | qnnc | PyTorch fp16 | Speed-up |\n|---|--:|--:|--:|--:|")
    for name in options.networks:
        compare_network(name, options.batches, target, options.repeats)


if __name__ == "__main__":
    main()
