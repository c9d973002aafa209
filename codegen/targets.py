"""The CPUs that qnnc compiles for, and which of them this machine is."""

from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm

from qnnc.codegen.instructions import MULTIPLY_ADD, VPMADDWD, DotProduct, fused_multiply_add
from qnnc.errors import TargetError

HOST = "host"
REFERENCE = "reference"


@dataclass(frozen=True)
class Target:
    name: str
    triple: str
    cpu: str
    features: tuple[str, ...]
    """What the code may use, and so what a CPU must have, by LLVM's names."""
    instructions: tuple[DotProduct, ...]
    """The preferred first."""
    vector_bytes: int
    vector_registers: int
    tuned_for: str = "generic"
    """The CPU whose pipeline LLVM schedules for. It never changes which instructions are used."""

    @property
    def instruction(self) -> DotProduct:
        """The one that multiplies integers."""
        return self.instructions[0]

    @property
    def has_fma(self) -> bool:
        return any(instruction.is_float for instruction in self.instructions)

    def find_instruction(self, name: str) -> DotProduct:
        for instruction in self.instructions:
            if instruction.name == name:
                return instruction
        raise TargetError(f"target {self.name} has no instruction {name}")

    @property
    def architecture(self) -> str:
        return architecture_of(self.triple)

    def why_not_here(self) -> str | None:
        return why_not_here(self.triple, self.features)


def architecture_of(triple: str) -> str:
    name = triple.partition("-")[0]
    return "aarch64" if name == "arm64" else name


def _system_of(triple: str) -> str:
    return triple.split("-")[2].rstrip("0123456789.")


@cache
def host_features() -> frozenset[str]:
    try:
        return frozenset(name for name, has in llvm.get_host_cpu_features().items() if has)
    except RuntimeError:  # LLVM cannot tell on every system
        return frozenset()


def why_not_here(triple: str, features: tuple[str, ...]) -> str | None:
    """Why code built for `triple` and `features` cannot run on this machine, if it cannot."""
    here = llvm.get_process_triple()
    if architecture_of(triple) != architecture_of(here) or _system_of(triple) != _system_of(here):
        return f"it is built for {triple}, and this machine is {here}"
    missing = [feature for feature in features if feature not in host_features()]
    return f"this CPU lacks {', '.join(missing)}" if missing else None


def _triple(architecture: str) -> str:
    here = llvm.get_process_triple()
    return here if architecture_of(here) == architecture else f"{architecture}-unknown-linux-gnu"


def _generic() -> Target:
    """Any CPU of this machine's architecture."""
    triple = llvm.get_process_triple()
    # Other architectures have no baseline with floats and atomics, so the host's features serve.
    cpu = {"x86_64": "x86-64", "aarch64": "generic"}.get(architecture_of(triple))
    floats = [] if cpu == "x86-64" else [fused_multiply_add(4)]
    features = () if cpu else tuple(sorted(host_features()))
    return Target(
        "generic",
        triple,
        cpu or llvm.get_host_cpu_name(),
        features,
        (MULTIPLY_ADD, *floats),
        16,
        16,
    )


_X86_64_V3 = ("avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")

TARGETS = {
    target.name: target
    for target in (  # the fastest first
        Target(
            "x86-avx2",
            _triple("x86_64"),
            "x86-64-v3",
            _X86_64_V3,
            (VPMADDWD, fused_multiply_add(8)),
            32,
            16,
            "znver3",
        ),
        Target(
            "arm-neon",
            _triple("aarch64"),
            "generic",
            ("neon",),
            (MULTIPLY_ADD, fused_multiply_add(4)),
            16,
            32,
            "cortex-a72",
        ),
        _generic(),
        Target(
            "hexagon-hvx",
            "hexagon-unknown-linux-musl",
            "hexagonv66",
            ("hvxv66", "hvx-length128b"),
            (MULTIPLY_ADD,),
            128,
            32,
            "hexagonv66",
        ),
    )
}


def find_target(name: str) -> Target:
    """The target of that name. `host` is the fastest that runs on this machine."""
    if name == HOST:
        return next(target for target in TARGETS.values() if target.why_not_here() is None)
    if name == REFERENCE:
        raise TargetError("the reference target evaluates the qnn stage, and generates no code")
    if name not in TARGETS:
        known = ", ".join([HOST, REFERENCE, *TARGETS])
        raise TargetError(f"unknown target {name!r}; the targets are {known}")
    return TARGETS[name]
