"""What the code around a model's kernels must know about a CPU architecture."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    pointer_bytes: int = 8
    has_threads: bool = True
    spin_hint: str = ""
    """What a thread does while it waits for another, as LLVM IR."""
    support_files: tuple[str, ...] = ()
    """The functions that LLVM calls for what the CPU lacks, and that libc does not have."""
    baseline: str = ""
    """Function attributes that keep the code to what every CPU of the architecture runs."""
    widened_load_bytes: int = 0
    """LLVM loads a vector of this size as a whole register, and so reads past its end."""
    llvm_options: tuple[str, ...] = ()
    """They hold for the whole process, so each must concern this back end alone."""


_ARCHITECTURES = {
    "x86_64": Architecture(
        spin_hint="call void @llvm.x86.sse2.pause()",
        baseline='"target-cpu"="x86-64" "target-features"="+sse2"',
    ),
    "aarch64": Architecture(
        spin_hint="call void @llvm.aarch64.hint(i32 1)",
        baseline='"target-cpu"="generic" "target-features"="+v8a"',
    ),
    "hexagon": Architecture(
        pointer_bytes=4,
        has_threads=False,
        support_files=("hexagon_support.ll",),
        widened_load_bytes=64,
        llvm_options=(
            # A packet that stores to a stack slot and reloads it goes wrong, at least on qemu 7.2.
            "--slot1-store-slot0-load=false",
            # Aligning a group of loads makes it read a vector past the last of them.
            "--hvc-va=false",
        ),
    ),
}


def find_architecture(name: str) -> Architecture:
    """Any other is taken for a 64-bit CPU with threads."""
    return _ARCHITECTURES.get(name, Architecture())
