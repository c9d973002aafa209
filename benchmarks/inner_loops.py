"""The inner loops of two ResNet layers on each target, judged from their assembly.

With llvm-mca on the path it also gives each loop's cycles on a model of some cores. That stands in
for timings, which an emulator cannot give.
"""

import re
import shutil
import subprocess
from dataclasses import dataclass

import numpy as np

import qnnc
from qnnc.codegen.llvm_ir import to_llvm_ir
from qnnc.codegen.machine_code import to_assembly
from qnnc.codegen.targets import TARGETS, Target
from qnnc.dialects.program import Program
from qnnc.lowering.pipeline import pipeline, run_passes

LAYERS = {"3x3": (128, 128, 28, 3), "1x1": (256, 1024, 14, 1)}
"""Input channels, output channels, image size and kernel size."""

# Each core, with the most products that it can do in one cycle with the target's instruction.
CORES = {
    "arm-neon": {"cortex-a53": 4, "cortex-a72": 8},
    "arm-dotprod": {"cortex-a76": 32, "neoverse-v1": 64},
    "arm-i8mm": {"neoverse-v1": 128},
    "x86-avx2": {"znver3": 64, "skylake": 48, "icelake-server": 48},  # Intel adds on the same ports
    "x86-avx512vnni": {"icelake-server": 128},
}


@dataclass(frozen=True)
class Loop:
    instructions: list[str]
    dot_products: int
    products: int

    @property
    def share(self) -> float:
        return self.dot_products / len(self.instructions)

    @property
    def spills(self) -> list[str]:
        return [each for each in self.instructions if re.search(r"\[sp\b|\[x29\b|\(%rsp", each)]


def inner_loop(layer: str, target: Target) -> Loop:
    """The basic block that branches to itself, and has the most dot products."""
    inputs, outputs, size, kernel = LAYERS[layer]
    b = qnnc.Builder()
    # Bell-shaped as trained ones are, so that 16-bit sums apply.
    weights = np.random.default_rng(0).normal(0, 20, (outputs, inputs, kernel, kernel))
    x = b.input("x", (1, inputs, size, size), "uint8")
    sums = b.conv2d(x, weights.astype(np.int8), padding=kernel // 2)
    program = Program(b.build(b.requantize(sums, input_scale=1e-3, output_scale=1, dtype="uint8")))
    run_passes(program.module, pipeline(program, target.name))
    assembly = to_assembly(to_llvm_ir(program.module, target), target)

    # Narrow sums come first, since their loop has the instruction that widens them too.
    narrow = (each for each in target.instructions if each.saturates and each.name in assembly)
    instruction = next(narrow, target.find_instruction(program.instruction or ""))
    mnemonic = re.compile(rf"(\{{vex\}}\s+)?{instruction.name.partition('+')[0]}2?\s")
    size = instruction.rows * instruction.lanes * instruction.depth
    size *= np.dtype(instruction.lhs).itemsize  # one of Winograd's 16-bit products counts as two
    loops = []
    for label, block in re.findall(r"^(\.LBB\w+):(.*?)(?=^\.L|\Z)", assembly, re.M | re.S):
        lines = [line.strip() for line in block.splitlines() if re.match(r"\s+[a-z{]", line)]
        ends = [index for index, line in enumerate(lines) if line.endswith(label)]
        if ends:
            count = sum(bool(mnemonic.match(line)) for line in lines[: ends[0]])
            loops.append(Loop(lines[: ends[0] + 1], count, count * size))
    return max(loops, key=lambda loop: loop.dot_products)


def modelled_cycles(loop: Loop, target: Target, core: str) -> float | None:
    program = shutil.which("llvm-mca-22") or shutil.which("llvm-mca")
    if program is None:
        return None
    features = ",".join(f"+{feature}" for feature in target.features)
    command = [program, f"-mtriple={target.triple}", f"-mcpu={core}", f"-mattr={features}"]
    text = "\n".join(loop.instructions)
    report = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    cycles, iterations = (
        int(re.findall(rf"{field}:\s+(\d+)", report)[0]) for field in ("Total Cycles", "Iterations")
    )
    return cycles / iterations


def main() -> None:
    print("| Target | Layer | Instructions | Dot products | Spills | Core | Cycles | Of peak |")
    print("|---|---|--:|--:|--:|---|--:|--:|")
    for name, cores in CORES.items():
        for layer in LAYERS:
            loop = inner_loop(layer, TARGETS[name])
            for core, peak in cores.items():
                cycles = modelled_cycles(loop, TARGETS[name], core)
                model = f"{cycles:.1f} | {loop.products / peak / cycles:.0%}" if cycles else "|"
                counts = f"{len(loop.instructions)} | {loop.share:.0%} | {len(loop.spills)}"
                print(f"| `{name}` | {layer} | {counts} | {core} | {model} |")


if __name__ == "__main__":
    main()
