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
from qnnc.artifact.systems import LINUX, MACOS, WINDOWS
from qnnc.codegen.targets import find_target
from qnnc.runtime.qnnc_file import LEAST_MAPPED_BYTES

X86, ARM = ("x86-avx512vnni", "x86-avx2"), ("arm-i8mm", "arm-dotprod")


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


def cross_build(folder, cpus, system):
    """The digits model is for all those CPUs, and the others for the last."""
    names = [f"{cpu}-{system.name}" for cpu in cpus]
    built = folder / f"{system.name}-{find_target(names[0]).architecture}"
    built.mkdir(exist_ok=True)
    for name, target in (("digits", ",".join(names)), ("encoder", names[-1])):
        qnnc.compile(folder / f"{name}.onnx", target).save(built / f"{name}.qnnc")
        qnnc.export(folder / f"{name}.onnx", built / f"{name}{system.library_suffix}", target)
    qnnc.compile(folder / "large.onnx", names[-1]).save(built / "large.qnnc")


def make_cases(folder, machines):
    """A machine is its CPUs and its system."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, (source, runs) in cases().items():
        write_case(folder, name, source, runs)
    for cpus, system in machines:
        cross_build(folder, cpus, system)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    make_cases(
        parser.parse_args().folder, [(X86, LINUX), (ARM, LINUX), (ARM, MACOS), (X86, WINDOWS)]
    )
