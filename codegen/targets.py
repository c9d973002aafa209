"""The CPUs and GPUs that qnnc compiles for, and which of them this machine is."""

from dataclasses import dataclass, replace

import llvmlite.binding as llvm

from qnnc.artifact.host import architecture_of, host_features, why_not_here
from qnnc.artifact.systems import LINUX, SYSTEMS, System, system_of
from qnnc.codegen import instructions as isa
from qnnc.codegen.gpu import hardware
from qnnc.codegen.instructions import ByteShuffle, DotProduct, Pack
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
    shuffles: tuple[ByteShuffle, ...] = ()
    """The narrowest first."""
    packs: tuple[Pack, ...] = ()
    cache_bytes: int = 512 * 1024
    """A core's second cache, on the usual CPUs that have these features."""
    prefetches_weights: bool = False
    """In a product's inner loop. On Arm, a prefetch there makes LLVM spill."""
    multiplies_alternate_lanes: bool = False
    """Whether its 64-bit products take every other lane of two vectors of 32-bit integers."""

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

    @property
    def system(self) -> System:
        return system_of(self.triple)

    def why_not_here(self) -> str | None:
        return why_not_here(self.triple, self.features)


@dataclass(frozen=True, kw_only=True)
class GpuTarget(Target):
    platform: hardware.Platform
    multiprocessors: int
    """Of a typical device. Tiles are chosen to keep this many busy."""
    copies_asynchronously: bool = False
    shared_bytes: int = hardware.SHARED_BYTES


def _triple(architecture: str) -> str:
    """For a name without a system: this machine's if the code could run here, or else Linux."""
    here = llvm.get_process_triple()
    return here if architecture_of(here) == architecture else LINUX.triples[architecture]


def _generic() -> Target:
    """Any CPU of this machine's architecture."""
    triple = llvm.get_process_triple()
    # Other architectures have no baseline with floats and atomics, so the host's features serve.
    cpu = {"x86_64": "x86-64", "aarch64": "generic"}.get(architecture_of(triple))
    floats = [] if cpu == "x86-64" else [isa.fused_multiply_add(4)]
    features = () if cpu else tuple(sorted(host_features()))
    return Target(
        "generic",
        triple,
        cpu or llvm.get_host_cpu_name(),
        features,
        (isa.MULTIPLY_ADD, *floats),
        16,
        16,
    )


_X86_64_V3 = ("avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
_X86_64_V4 = (*_X86_64_V3, "avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl")


def _x86(
    name: str, level: int, features: tuple[str, ...], tuned_for: str, *integer: DotProduct
) -> Target:
    width, registers = (64, 32) if level == 4 else (32, 16)
    instructions = (*integer, isa.fused_multiply_add(width // 4))
    triple, cpu = _triple("x86_64"), f"x86-64-v{level}"
    shuffles = tuple(each for each in isa.PSHUFB if each.lanes <= width)
    target = Target(
        name, triple, cpu, features, instructions, width, registers, tuned_for, shuffles
    )
    is_recent = any(feature.endswith("vnni") for feature in features)
    cache_bytes = 2**20 if is_recent else target.cache_bytes
    packs = isa.x86_packs(width)
    return replace(
        target,
        packs=packs,
        cache_bytes=cache_bytes,
        prefetches_weights=True,
        multiplies_alternate_lanes=True,
    )


def _arm(name: str, features: tuple[str, ...], tuned_for: str, *integer: DotProduct) -> Target:
    instructions = (*integer, isa.MULTIPLY_ADD, isa.fused_multiply_add(4, steps=4))
    return Target(
        name, _triple("aarch64"), "generic", features, instructions, 16, 32, tuned_for, (isa.TBL,)
    )


TARGETS = {
    target.name: target
    for target in (  # the fastest of each architecture first
        _x86(
            "x86-avx512vnni",
            4,
            (*_X86_64_V4, "avx512vnni"),
            "znver4",
            isa.VPDPBUSD_512,
            isa.narrower(isa.VPDPBUSD),
            isa.VPDPWSSD_512,
            isa.narrower(isa.VPDPWSSD),
        ),
        _x86("x86-avxvnni", 3, (*_X86_64_V3, "avxvnni"), "znver3", isa.VPDPBUSD, isa.VPDPWSSD),
        _x86("x86-avx2", 3, _X86_64_V3, "znver3", *isa.AVX2),
        _arm(
            "arm-i8mm",
            ("dotprod", "i8mm"),
            "neoverse-v1",
            isa.SMMLA,
            isa.USMMLA,
            isa.SDOT,
            isa.USDOT,
        ),
        _arm("arm-dotprod", ("dotprod",), "cortex-a76", isa.SDOT, isa.UDOT),
        # An order that suits an in-order core costs the others nothing.
        _arm("arm-neon", (), "cortex-a53", isa.SMULL_SADALP),
        _generic(),
        Target(
            "hexagon-hvx",
            "hexagon-unknown-linux-musl",
            "hexagonv66",
            ("hvxv66", "hvx-length128b"),
            (isa.VRMPY, isa.MULTIPLY_ADD),
            8,  # its vectors hold no floats, so all but the dot products runs on scalar registers
            32,
            "hexagonv66",
        ),
    )
}


def _gpu(
    name: str,
    platform: hardware.Platform,
    processor: str,
    features: tuple[str, ...],
    multiprocessors: int,
    *integer: DotProduct,
) -> GpuTarget:
    return GpuTarget(
        name,
        platform.triple,
        processor,
        features,
        (*integer, isa.fused_multiply_add(1)),
        hardware.WIDEST_ACCESS,
        255,
        processor,
        platform=platform,
        multiprocessors=multiprocessors,
    )


def _cuda(sm: int, ptx: int, multiprocessors: int, *tensor_cores: DotProduct) -> GpuTarget:
    names = f"cuda-sm{sm}", hardware.CUDA, f"sm_{sm}", (f"ptx{ptx}",)
    target = _gpu(*names, multiprocessors, *tensor_cores, *hardware.DP4A)
    return replace(target, copies_asynchronously=sm >= 80)


_COMPUTE_UNITS = {"906": 60, "908": 120, "90a": 104, "942": 304, "1030": 80, "1100": 96}

GPU_TARGETS = {
    target.name: target
    for target in (
        _cuda(61, 70, 28),
        _cuda(75, 70, 40, *hardware.tensor_core(8, 16)),
        _cuda(80, 70, 108, *hardware.tensor_core(16, 32)),
        _cuda(90, 78, 132, *hardware.tensor_core(16, 32)),
        *(
            _gpu(f"rocm-gfx{name}", hardware.ROCM, f"gfx{name}", (), units, hardware.SDOT4)
            for name, units in _COMPUTE_UNITS.items()
        ),
        # Vulkan promises a block no more shared memory than this.
        replace(
            _gpu("vulkan", hardware.VULKAN, "", (), 32, hardware.DOT4_PACKED), shared_bytes=16384
        ),
    )
}


def find_target(name: str) -> Target:
    """The target of that name. `host` is the fastest that runs on this machine.

    A system, as in `arm-neon-linux`, goes into the triple and not into the target's name: no pass
    and no tuning log depends on it.
    """
    if name == HOST:
        return next(target for target in TARGETS.values() if target.why_not_here() is None)
    if name == REFERENCE:
        raise TargetError("the reference target evaluates the qnn stage, and generates no code")
    if name in GPU_TARGETS:
        return GPU_TARGETS[name]
    if "," in name:
        raise TargetError(f"this takes one target, not {name}; only a compiled file holds several")
    cpu, system = split_system(name)
    if cpu not in TARGETS:
        known = ", ".join([HOST, REFERENCE, *TARGETS, *GPU_TARGETS])
        endings = ", ".join(f"-{each}" for each in SYSTEMS)
        raise TargetError(
            f"unknown target {name!r}; the targets are {known}, and a CPU's may end in {endings}"
        )
    target = TARGETS[cpu]
    if system is None:
        return target
    triple = system.triples.get(target.architecture)
    if triple is None and system is not target.system:
        raise TargetError(f"qnnc builds {cpu} for {target.system.title} only")
    return replace(target, triple=triple or target.triple)


def target_names(names: str) -> list[str]:
    """Those of a fleet stand between commas."""
    return [name.strip() for name in names.split(",")] if names else []


def find_targets(names: str) -> list[Target]:
    """One target of any kind, or the CPUs of a fleet, each once."""
    listed = target_names(names)
    if len(listed) > 1 and (odd := [n for n in listed if n == REFERENCE or n in GPU_TARGETS]):
        raise TargetError(f"several targets must all be CPUs, and {odd[0]} is none")
    return [*dict.fromkeys(map(find_target, listed))]


def split_system(name: str) -> tuple[str, System | None]:
    """A target's name without the system that ends it, and that system."""
    cpu, _, ending = name.rpartition("-")
    return (cpu, SYSTEMS[ending]) if ending in SYSTEMS else (name, None)
