"""Write models, the bits that they give here, and what this machine builds of them for others.

check_this_system.py then runs on the other system, and needs no more than qnnc and pytest there.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
from c_libraries import product
from packed_models import packed_products
from steered_graphs import GRAPHS, floats
from support import DIGITS, random_array
from test_steered_runs import loop_while
from test_symbolic import encoder, tokens

import qnnc
from qnnc.codegen.targets import find_target
from qnnc.runtime.qnnc_file import LEAST_MAPPED_BYTES

CROSS_BUILT = "digits", "encoder"


def cases():
    """By name, a model and the inputs of its runs."""
    images = np.load(DIGITS.with_name("held_out.npz"))["pixels"][:20].astype(np.float32) / 16
    depth, random = 12 * 1024, np.random.default_rng(0)
    weights = random_array(random, (4096, LEAST_MAPPED_BYTES // 4096), "int8")
    return {
        "digits": (onnx.load(DIGITS), [{"image": image[None]} for image in images]),
        "encoder": (encoder(), [tokens(2, 19), tokens(1, 40), tokens(5, 70)]),
        "growing_cache": GRAPHS["growing_cache"](),
        "lstm": GRAPHS["lstm_in_integers"](),
        # The largest frame of any kernel, 768 KB.
        "deep_stack": (
            packed_products((0, 4, 32, False), (4, 4, 32, True), depth=depth, units=64),
            [{"x": floats(9, depth)}, {"x": floats(1, depth)}],
        ),
        "large": (product((1, 4096), weights), [{"x": random_array(random, (1, 4096), "uint8")}]),
        "endless_loop": (loop_while(lambda g, value: []), [{"x": np.float32(-2)}]),
    }


def write_case(folder, name, source, runs):
    onnx.save(source, folder / f"{name}.onnx")
    model = qnnc.compile(source, threads=1)
    for number, inputs in enumerate(runs):
        np.savez(folder / f"{name}.{number}.inputs.npz", **inputs)
        np.savez(folder / f"{name}.{number}.outputs.npz", *model.run(inputs))


def cross_build(folder, target):
    system = find_target(target).system
    built = folder / f"{system.name}-{find_target(target).architecture}"
    built.mkdir(exist_ok=True)
    for name in CROSS_BUILT:
        qnnc.compile(folder / f"{name}.onnx", target).save(built / f"{name}.qnnc")
        qnnc.export(folder / f"{name}.onnx", built / f"{name}{system.library_suffix}", target)
    qnnc.compile(folder / "large.onnx", target).save(built / "large.qnnc")


def make_cases(folder, targets):
    folder.mkdir(parents=True, exist_ok=True)
    for name, (source, runs) in cases().items():
        write_case(folder, name, source, runs)
    for target in targets:
        cross_build(folder, target)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("targets", nargs="+", help="one for each system and architecture")
    make_cases(**vars(parser.parse_args()))
